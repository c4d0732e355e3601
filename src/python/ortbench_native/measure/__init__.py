"""Measures groups of cases: the rounds, the stopping rules, the meters and the summary."""
