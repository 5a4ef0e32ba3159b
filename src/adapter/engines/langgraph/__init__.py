"""LangGraph's Agent Server."""

from adapter.engines.langgraph.connector import LangGraph

__all__ = ["LangGraph"]
