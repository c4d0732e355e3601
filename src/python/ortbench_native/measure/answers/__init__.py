"""Runs the sides on all of the data, in processes that are not timed, to compare their answers."""
