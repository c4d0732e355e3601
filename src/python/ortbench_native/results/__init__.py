"""The result file: its records and warnings, and the journal that fills it."""
