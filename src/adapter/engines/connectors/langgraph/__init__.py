"""LangGraph's Agent Server."""

from adapter.engines.connectors.langgraph.connector import LangGraph

__all__ = ["LangGraph"]
