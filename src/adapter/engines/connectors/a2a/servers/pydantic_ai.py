"""Pydantic AI's server, FastA2A. It appends all of a model's text to one artifact, then sends the result."""

from collections.abc import Iterator
from functools import cached_property

from adapter.engines.connectors.a2a.servers.base import Server, restated, text_of, whole_artifact
from adapter.engines.connectors.a2a.shapes import Content, Result
from adapter.engines.toolkit.loose_json import as_object, json_in
from adapter.model.events import Data, Event, Failure


class PydanticAi(Server):
    name = "pydantic_ai"
    forgets = False
    _has_artifact = False

    @cached_property
    def _chunks(self) -> list[str]:
        return []

    def sent(self, result: Result) -> bool:
        """Whether a result is this server's, which appends even its first chunk, to nothing."""
        if not result.artifact or self._has_artifact:
            return False
        self._has_artifact = True
        return bool(result.append and not self.turn.answers) or _schema_title(result.artifact) is not None

    def read(self, result: Result) -> Iterator[Result | Event]:
        artifact = result.artifact
        if artifact and result.append:
            self._chunks.append(text_of(artifact))
        if not artifact or result.append or artifact.name != "result":
            yield result
            return
        its_id, streamed, title = artifact.artifact_id or "", "".join(self._chunks), _schema_title(artifact)
        if title == "DeferredToolRequests":
            self.memo.is_stuck = True
            yield self.memo.event
            yield Failure("the agent waits for an approval or a tool's result, which FastA2A cannot take")
        elif title is None:
            yield from restated(result, its_id, streamed, text_of(artifact))
        elif (written := json_in(streamed)) is not None:  # the model wrote the result as text
            yield Data(written)
        else:
            yield whole_artifact(result, its_id, streamed)
            artifact.artifact_id = f"{its_id} answer"
            yield result


def _schema_title(artifact: Content) -> str | None:
    """The title of a result's schema. None unless it is a result that is not text."""
    schemas = (as_object(part.metadata).get("json_schema") for part in artifact.parts or ())
    schema = next(schemas, None) if artifact.name == "result" else None
    return None if schema is None else str(as_object(schema).get("title", ""))
