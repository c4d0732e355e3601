"""The commands other than studies. Each has `add_arguments(parser)` and `execute(arguments)`."""
