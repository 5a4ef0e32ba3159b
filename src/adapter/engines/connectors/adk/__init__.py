"""Google ADK's API server."""
