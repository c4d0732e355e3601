"""Describes a model, and the inputs that it would be given."""
