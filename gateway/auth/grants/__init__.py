"""What grants are made of: their terms, limits, tokens and records."""
