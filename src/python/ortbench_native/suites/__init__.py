"""Ready-made sets of cases."""
