"""Pydantic AI's server, FastA2A. It appends all of a model's text to one artifact, then sends the result."""

from collections.abc import Iterator
from functools import cached_property

from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.dialects import V1
from adapter.engines.connectors.a2a.servers.base import Server, restated, text_of, update_of, whole_artifact
from adapter.engines.connectors.a2a.shapes import Content, Part, Result, Status
from adapter.engines.toolkit.loose_json import as_object, json_in
from adapter.model.events import Data, Event, Failure


class PydanticAi(Server):
    name = "pydantic_ai"
    forgets = False
    lists = False
    keeps_only_the_end = True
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

    def kept(self, task: Result) -> bool:
        """Its times name no zone, which protocol 1.0 demands."""
        status = task.status
        return bool(self.dialect is V1 and status and status.timestamp and status.time is None)

    async def retell(self, client: Client, task: Result) -> list[Result]:
        """What was streamed is in the history, as a message for each of the model's replies."""
        if [each.name for each in task.artifacts or ()] != ["result"] or not task.artifacts:
            return await super().retell(client, task)
        [result] = task.artifacts
        said = (part for each in task.history or () if not each.from_user for part in each.parts or ())
        texts = [
            part.text for part in said if part.text and as_object(part.metadata).get("type") != "thinking"
        ]
        chunks = [Content(artifact_id=result.artifact_id, parts=[Part(text)]) for text in texts]
        return [
            update_of(task, Status("working")),
            *(Result(artifact=chunk, append=True) for chunk in chunks),
            Result(artifact=result, last_chunk=True),
            update_of(task, task.status),
        ]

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
