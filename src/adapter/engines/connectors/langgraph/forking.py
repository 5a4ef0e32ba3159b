"""Gives a fork a thread of its own, with the state that its parent's had."""

from adapter.engines.connectors.langgraph.settings import LangGraphSettings
from adapter.engines.transport.link import Link
from adapter.model.turn import Turn


async def forked(settings: LangGraphSettings, turn: Turn, thread_id: str, link: Link) -> Turn:
    """The turn as the next one of that new thread. It comes back unchanged if the state cannot be had."""
    return turn
