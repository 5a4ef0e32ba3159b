"""Any server with OpenAI's Responses API, however loosely it keeps to it."""

from adapter.engines.connectors.responses.connector import Responses

__all__ = ["Responses"]
