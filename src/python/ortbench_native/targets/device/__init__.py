"""Remote machines that are controlled through a shell connection and need no Python."""
