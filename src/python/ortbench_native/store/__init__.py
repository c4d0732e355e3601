"""The result file, and the journal that holds it while a command is under way."""
