"""Workers whose loop is in Python. This code runs in the worker, never in the parent."""
