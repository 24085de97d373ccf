"""The operator API, one module for each page of the console."""
