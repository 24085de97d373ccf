"""Telling programs and assets from pages, by what the site shows and never by a header alone."""
