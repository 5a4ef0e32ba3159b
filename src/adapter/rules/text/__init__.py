"""Finds and replaces matches in a text, whole or as it grows. Nothing here knows of turns."""
