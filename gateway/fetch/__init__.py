"""Fetching a page as text: redirects, extraction, rendering and slices."""
