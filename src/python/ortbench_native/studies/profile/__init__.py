"""The stages of `profile`."""
