"""Shows a report in the terminal, and renders it in each output format."""
