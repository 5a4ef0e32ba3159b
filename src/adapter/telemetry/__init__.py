"""Logs, metrics and traces. They are stages, and hold no prompt, var or secret."""
