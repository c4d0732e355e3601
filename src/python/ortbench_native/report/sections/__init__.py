"""The parts of a report that every format shows."""
