"""Giving a session to a person and taking it back."""
