"""Credentials that the gateway adds to requests, and that agents never see."""
