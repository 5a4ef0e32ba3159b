"""The OpenAI Agents SDK's `A2AExecutor`. Each task is a run with no session."""

from collections.abc import Iterator

from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.servers.base import Resumption, Server, text_of
from adapter.engines.connectors.a2a.shapes import Content, Result
from adapter.engines.toolkit.loose_json import Json
from adapter.model.events import Event, Pause, as_text

WAITING = "Awaiting application approval"


class OpenAIAgents(Server):
    name = "openai_agents"
    forgets = True
    _has_run = False

    def sent(self, result: Result) -> bool:
        artifacts = [result.artifact] if result.artifact else result.artifacts or []
        return any(map(_is_result, artifacts)) or bool(
            result.status and text_of(result.status.message) == WAITING
        )

    def read(self, result: Result) -> Iterator[Result | Event]:
        """Reads a result. If the application decides elsewhere, a refusal ends only the wait."""
        self._has_run |= result.state == "working"
        refused = any(not answer.approve for answer in self.turn.answers)
        is_ignored = refused and self.endpoint.streams and not self._has_run
        if is_ignored and result.status and not result.id and result.state == "input-required":
            result.status.state, result.status.message = "completed", None
        yield result

    def pauses(self, message: Content, question: str, token: Json) -> list[Pause]:
        return [Pause(token["task"], "input_required", as_text({"question": WAITING}), WAITING, token=token)]

    async def resumption(self, client: Client) -> Resumption:
        decision = "yes" if self.turn.answers[0].approve else "no"
        return Resumption([self.dialect.text(decision)], lambda _: False)


def _is_result(artifact: Content) -> bool:
    kinds = [part.media_type for part in artifact.parts or ()]
    return artifact.name == "Result" and kinds in (["text/plain"], ["application/json"])
