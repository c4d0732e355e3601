"""Each file here is one command, and is found by its name."""
