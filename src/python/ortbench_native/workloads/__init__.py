"""Each workload turns a case into the program that a worker runs."""
