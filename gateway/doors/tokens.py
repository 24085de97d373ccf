"""Reading a caller's token from an `Authorization` or `Proxy-Authorization` header."""

import base64


def bearer_token(authorization: str | None) -> str:
    """Empty if the header has another scheme."""
    scheme, _, token = (authorization or "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def proxy_token(authorization: str | None) -> str:
    """Most clients can only send a proxy a user name and password. The name is only a label."""
    scheme, _, value = (authorization or "").strip().partition(" ")
    if scheme.lower() != "basic":
        return bearer_token(authorization)
    try:
        user, _, password = base64.b64decode(value.strip()).decode().partition(":")
    except ValueError:
        return ""
    return password or user
