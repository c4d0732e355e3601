"""Statistics and judgements, as pure functions: no clock and no I/O."""
