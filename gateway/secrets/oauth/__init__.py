"""OAuth 2 as a source of secrets: signing in, keeping tokens and renewing them."""
