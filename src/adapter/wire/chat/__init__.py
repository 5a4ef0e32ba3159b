"""Chat Completions as a front."""
