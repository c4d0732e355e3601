"""Chooses inputs that are valid and that make a model do its real work."""
