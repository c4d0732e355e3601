"""The parent's end of a worker process, and the protocol between the two."""
