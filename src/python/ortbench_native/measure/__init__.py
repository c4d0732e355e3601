"""Workers, and the schedules that drive them."""
