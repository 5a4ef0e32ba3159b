"""Google ADK's API server."""

from adapter.engines.connectors.adk.connector import Adk

__all__ = ["Adk"]
