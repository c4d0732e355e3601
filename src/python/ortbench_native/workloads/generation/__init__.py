"""The program of a whole generation."""
