"""The shared cache (RFC 9111)."""
