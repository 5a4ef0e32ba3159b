"""AG2's `A2AServer`. It keeps nothing: its client holds the conversation and the agent's variables."""

from collections.abc import Iterator
from functools import cached_property

import msgspec

from adapter.engines.connectors.a2a.card import Card
from adapter.engines.connectors.a2a.servers.base import Server, restated, text_of
from adapter.engines.connectors.a2a.shapes import Result
from adapter.engines.toolkit.loose_json import Json, as_object
from adapter.model.events import Event

VARIABLES = "ag2.context_update"


class Ag2(Server):
    name = "ag2"
    forgets = True
    takes_any_context = True

    @cached_property
    def _chunks(self) -> dict[str, list[str]]:
        return {}

    @classmethod
    def wrote(cls, card: Card) -> bool:
        return card.has_extension("urn:ag2:")

    def prepare(self, message: Json) -> None:
        if self.memo.carried:
            message["metadata"] = {**message["metadata"], VARIABLES: self.memo.carried}

    def read(self, result: Result) -> Iterator[Result | Event]:
        """Reads a result. The last status has text only if the answer is not just what was streamed."""
        if result.artifacts and not result.has_stopped:  # a task that is joined
            texts = {each.artifact_id or "": text_of(each) for each in result.artifacts}
            self._chunks.update({its_id: [text] for its_id, text in texts.items() if text})
        elif result.artifact and (chunk := text_of(result.artifact)):
            self._chunks.setdefault(result.artifact.artifact_id or "", []).append(chunk)
        elif result.state == "completed" and result.status and (closing := result.status.message):
            self.memo.carried = self.dialect.incoming(as_object(closing.metadata).get(VARIABLES))
            if self._chunks and not result.id and (answer := text_of(closing)):
                its_id, chunks = self._chunks.popitem()
                yield from restated(result, its_id, "".join(chunks), answer)
                result.status = msgspec.structs.replace(result.status, message=None)
        yield result
