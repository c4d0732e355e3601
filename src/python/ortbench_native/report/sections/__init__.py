"""The parts of views that several studies share."""
