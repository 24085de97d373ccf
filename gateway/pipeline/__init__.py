"""The shape of a stage, and what runs a list of them."""
