"""Single convolutions, from tables, typed shapes and models."""
