"""Modules that the recorded application loads, with this folder on its path."""
