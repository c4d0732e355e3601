"""Execution providers: finding them, and checking which nodes they took."""
