"""The operator's port: console, operator API, metrics and health."""
