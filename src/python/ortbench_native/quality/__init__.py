"""How far one side's answers are from another's. Nothing here runs a model or reads a clock."""
