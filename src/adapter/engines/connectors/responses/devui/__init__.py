"""Agent Framework's DevUI, whose Responses route has its own requests, events and memory."""

from adapter.engines.connectors.responses.devui.server import DevUi, asks_for_entity, is_conversation

__all__ = ["DevUi", "asks_for_entity", "is_conversation"]
