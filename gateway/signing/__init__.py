"""Web Bot Auth: the keys, the signer and the key directory."""
