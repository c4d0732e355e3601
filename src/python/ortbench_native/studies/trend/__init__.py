"""Many result files of the same cases, as a series for each case."""
