"""The agents' API under `/v1`."""
