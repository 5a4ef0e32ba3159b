"""A server that does only what the protocol says. Each framework's overrides what it does otherwise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from adapter.engines.connectors.a2a.card import Card, Endpoint
from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.memory import ThreadMemo
from adapter.engines.connectors.a2a.settings import A2ASettings
from adapter.engines.connectors.a2a.shapes import Content, Part, Result, RpcError, Status
from adapter.engines.errors import NoDeleteCall
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.link import Link
from adapter.model.events import Event, Pause
from adapter.model.turn import Answer, Turn

USER_KEY = "end_user_id"
USERS_TURN = "users_turn"
"""The name of a pause that asks for no decision. It is kept from the caller, and takes the next message."""


@dataclass(frozen=True, slots=True)
class Resumption:
    """The answer to a server's own kind of pause. Words that it does not take follow as a message."""

    parts: list[Json]
    """With none, the pause has no value for the answer, and the task is left where it is."""
    takes_text: Callable[[Answer], bool]


class Server:
    """One is made for each message, so it may keep what it has read."""

    name: ClassVar[str] = ""
    """As threads store it."""
    task_seconds: ClassVar[float] = float("inf")
    """How long it keeps a task that has ended, where the context lives longer."""
    forgets: bool | None = None
    """Whether it has no memory from one task to the next. None if that is not known."""
    outlives_stream: ClassVar[bool] = True
    """Whether a task goes on when its stream closes."""
    lists: ClassVar[bool] = True
    """Whether it has the list of tasks that protocol 1.0 asks for."""
    keeps_only_the_end: ClassVar[bool] = False
    """A task that is at work shows nothing of what its stream has said."""
    takes_any_context: ClassVar[bool] = False
    """It takes a new context's id from its client, which the protocol leaves open."""
    tells_of_crashes: ClassVar[bool] = False
    """A task whose agent raises is marked as failed, even on the 0.3 SDK."""
    puts_metadata_in_state: ClassVar[bool] = False
    """A message's metadata becomes part of the agent's own state."""

    def __init__(self, settings: A2ASettings, endpoint: Endpoint, turn: Turn, memo: ThreadMemo) -> None:
        self.settings, self.endpoint, self.turn, self.memo = settings, endpoint, turn, memo
        self.dialect = endpoint.dialect

    @classmethod
    def wrote(cls, card: Card) -> bool:
        return False

    @classmethod
    def amend(cls, endpoint: Endpoint) -> Endpoint:
        """Where and how it really takes calls, given what its card says."""
        return endpoint

    @classmethod
    async def delete_context(cls, endpoint: Endpoint, context: str, link: Link) -> None:
        raise NoDeleteCall("A2A has no call that deletes a context")

    @classmethod
    def made(cls, pause: Pause) -> bool:
        return bool(pause.token.get("server") == cls.name)

    def sent(self, result: Result) -> bool:
        """Whether the replies so far are this server's. It is given each, until some server says so."""
        return False

    def kept(self, task: Result) -> bool:
        """Like `sent`, for a task that is joined and so comes whole."""
        return self.sent(task)

    @property
    def carried_context(self) -> str | None:
        """The context in which a thread with no session goes on."""
        return None

    def prepare(self, message: Json) -> None:
        """Adds what the server wants in a message."""

    def read(self, result: Result) -> Iterator[Result | Event]:
        """The reply as the protocol would have it, and as events what the protocol has no shape for."""
        yield result

    async def retell(self, client: Client, task: Result) -> list[Result]:
        """A task that has ended or paused while nobody listened, as replies that its stream could give."""
        return [msgspec.structs.replace(task, status=Status("working")), update_of(task, task.status)]

    async def is_as_left(self, client: Client, task: Result, paused: Json) -> bool:
        """Whether a task shows the pause that has this token. Taking an answer moves only its message."""
        if not (task.waits and (status := task.status)):
            return False
        when = f"{status.state} {status.timestamp} "
        return bool(
            paused["stamp"] == status.stamp or (not status.message and paused["stamp"].startswith(when))
        )

    async def was_resumed_twice(self, client: Client, paused: Json) -> bool:
        """Whether the task has had two messages since that pause, where its history would not show them."""
        return False

    async def study_end(self, client: Client, result: Result) -> None:
        """Fetches what else it needs to know of a task that has ended or waits, before that reply is read."""

    def pauses(self, message: Content, question: str, token: Json) -> list[Pause]:
        """Its own kind of pauses, from a task that waits. Their tokens must include `token`."""
        return []

    async def resumption(self, client: Client) -> Resumption | None:
        """The parts that carry the turn's answers. None sends them as text."""
        return None

    async def can_go_on(self, client: Client) -> bool:
        """Whether the context still takes messages, after a turn that broke off."""
        return True

    def is_lost(self, error: RpcError) -> bool:
        """Whether the error says that nothing ran, and that nothing will in this context."""
        return False


def data_of(content: Content | None) -> list[Any]:
    return [part.data for part in (content and content.parts) or () if part.data is not None]


def text_of(content: Content | None) -> str:
    return "".join(part.text or "" for part in (content and content.parts) or ())


def update_of(task: Result, status: Status | None) -> Result:
    return Result(task_id=task.id, context_id=task.context_id, status=status)


def whole_artifact(like: Result, its_id: str, text: str) -> Result:
    artifact = Content(artifact_id=its_id, parts=[Part(text)])
    return Result(task_id=like.task_id, context_id=like.context_id, artifact=artifact, last_chunk=True)


def restated(like: Result, its_id: str, streamed: str, answer: str) -> Iterator[Result]:
    """Parts the answer from the earlier replies, where a server streams them all as one artifact.

    What came before it is a preamble. Both are said again as messages of their own, which parts them for
    a caller who has not got them yet, and changes nothing for one who has.
    """
    preamble = streamed.rstrip().removesuffix(answer.strip())
    if preamble == streamed.rstrip() or not preamble.strip():
        yield whole_artifact(like, its_id, answer)
    elif preamble.strip() != answer.strip():
        yield whole_artifact(like, its_id, "")
        yield whole_artifact(like, f"{its_id} preamble", preamble)
        yield whole_artifact(like, f"{its_id} answer", answer)


def with_token(pause: Pause, token: Json) -> Pause:
    return msgspec.structs.replace(pause, token={**token, **pause.token})
