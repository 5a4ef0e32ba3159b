"""The two databases behind one small interface."""
