"""A model's inputs: planned from its graph, or read from the user's data."""
