"""The parent's side of a worker process, and the protocol that they speak."""
