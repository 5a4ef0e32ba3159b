"""Where Agno's server differs when a run stops at a client's tool. Its `RAW` events give it away."""

from collections.abc import Container

import msgspec

from adapter.engines.connectors.ag_ui.shapes import Sent
from adapter.engines.errors import SessionLost
from adapter.model.events import FunctionCall
from adapter.model.turn import Turn

_TOKEN = {"agno": True}


def check_session(turn: Turn) -> None:
    """At a user message Agno forgets the run that waits, with its prompt. A new session gets all of it."""
    calls = [*turn.abandoned, *(result.call for result in turn.results)]
    if turn.session_id and (turn.prompt or turn.attachments) and any(call.token == _TOKEN for call in calls):
        raise SessionLost("Agno takes no message while it waits for the results of a caller's tools")


class Repeats:
    """Before such a call, Agno sends all that its model has said a second time. This leaves that out."""

    def __init__(self, offered: Container[str]) -> None:
        self._offered = offered
        self._is_agno = self._model_is_done = False
        self._held: list[Sent] = []

    def without(self, sent: Sent) -> list[Sent]:
        match sent:
            case Sent(type="RAW", source="agno", event={"event": str(name)}):
                self._is_agno = True
                if "ModelRequest" in name:
                    self._model_is_done = name.endswith("Completed")
            case Sent(type="TEXT_MESSAGE_CONTENT") if self._model_is_done and not self._held:
                self._held = [sent]
                return []
            case Sent(type="TEXT_MESSAGE_END") if self._held:
                self._held.append(sent)
                return []
            case Sent(type="TOOL_CALL_START", tool_call_name=str(name)) if name in self._offered:
                self._held = [each for each in self._held if each.message_id != sent.parent_message_id]
        held, self._held = self._held, []
        return [*held, sent]

    def marked(self, call: FunctionCall) -> FunctionCall:
        return msgspec.structs.replace(call, token=_TOKEN) if self._is_agno else call
