"""What every layer shares: cases, the schema of settings, keys, metrics and tensors."""
