"""LangGraph's Agent Server."""
