"""Reads the files that users have: tables, text, images and sound."""
