"""Shows what passes between the adapter and an engine, for `adapter probe` and the console."""
