"""Exports, optimises and validates the variants of a Hugging Face model, each in a worker."""
