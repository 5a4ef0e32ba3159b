"""Google ADK's API server."""

from adapter.engines.adk.connector import Adk

__all__ = ["Adk"]
