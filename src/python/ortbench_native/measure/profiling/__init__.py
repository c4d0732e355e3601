"""The schedules behind `profile`."""
