"""Logs, metrics and traces. They watch turns from outside, and hold no prompt, var or secret."""
