"""A scripted example engine, and the adapter set up in front of it."""
