"""Turning documents into text for a model."""
