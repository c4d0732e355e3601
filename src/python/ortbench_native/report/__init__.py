"""The result file, and the views that are made from it."""
