"""The flags and output of the tools that this one replaces."""
