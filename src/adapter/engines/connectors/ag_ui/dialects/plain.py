"""A server that follows the protocol and no more. Each other dialect says only where it differs."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from adapter.engines.connectors.ag_ui.calls import Calls
from adapter.engines.connectors.ag_ui.shapes import Interrupt, Sent
from adapter.engines.errors import EngineError
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.toolkit.reply_schema import Filled, branches, constrains, fill, takes_only_text
from adapter.engines.transport.link import Link
from adapter.model.events import Pause, as_text
from adapter.model.turn import Answer, Attachment, Turn

APPROVAL = {"type": "object", "properties": {"approved": {"type": "boolean"}}}
YES_OR_NO = {"type": "boolean"}
Keeps = Literal["nothing", "thread", "session"]
ReadsHistory = Literal["always", "maybe", "never"]


@dataclass(slots=True)
class Course:
    """What a run has shown so far. A dialect may be recognised late, and have missed that."""

    turn: Turn
    thread_id: str
    offered: Container[str]
    calls: Calls
    learnt: Json
    """What the dialect knows of this server from other runs of this process."""
    events: int = 0
    """How many have come since `RUN_STARTED`, not counting the one in hand."""
    said: int = 0
    """How many pieces of text have come."""
    has_state: bool = False
    """Whether a snapshot of the state has come."""
    last_change: Sent | None = None
    """The last tool result or state patch, unless text has come since."""


@dataclass(frozen=True, slots=True)
class Address:
    """How to ask the server on behalf of a turn's end user."""

    url: str
    link: Link
    headers: dict[str, str]
    props: Json


@dataclass(frozen=True, slots=True)
class Withdrawal:
    """Takes back these messages, or all of them."""

    message_ids: Container[str | None] | None = None


@dataclass(slots=True)
class Resume:
    """What a request needs in order to go on from a pause."""

    entries: list[Json] = field(default_factory=list)
    props: Json = field(default_factory=dict)
    messages: list[Json] | None = None
    """In place of the thread's."""
    taken: Container[str] = ()
    """The pauses whose answer's words it holds. Other words follow in a second run."""


class Dialect:
    """One instance reads one run."""

    name: ClassVar[str] = ""
    """It is stored in memos and in the tokens of pauses."""
    keeps: ClassVar[Keeps] = "nothing"
    """With "nothing", each turn is a new thread. A "thread" is kept, and still gets the history, so that its
    loss does no harm. A "session" gets only what is new, and the server must tell when it has lost one."""
    reads_history: ClassVar[ReadsHistory] = "always"
    """Whether a new thread takes the messages before the last. Unless it always does, they go in words."""
    ignores_known_history: ClassVar[bool] = False
    """A kept thread reads the messages before the last only if the server has lost it."""
    ignores_lost_resume: ClassVar[bool] = False
    """It takes a resume that nothing waits for as a plain run, so the messages must tell the decision too."""
    keeps_state: ClassVar[bool] = False
    """It would add the state that it is sent to the one that a kept thread has."""

    def __init__(self, course: Course) -> None:
        self.course = course

    @staticmethod
    def recognises(sent: Sent) -> bool:
        return False

    @staticmethod
    async def answers_at(url: str, link: Link, headers: dict[str, str]) -> bool:
        """Whether this is the server there, if that can be asked without a run."""
        return False

    @staticmethod
    async def check(turn: Turn, address: Address, learnt: Json) -> None:
        """Raises if the turn must not be sent as it is: `SessionLost` if it needs a new session."""

    @staticmethod
    async def delete_thread(url: str, thread: str, link: Link) -> bool:
        """Uses the framework's own API, if this is the server there. Returns whether it is."""
        return False

    def has_forgotten(self, sent: Sent) -> bool:
        """Whether the event shows that the server does not hold what the request goes on from."""
        return False

    def translate(self, sent: Sent) -> Iterable[Sent | Withdrawal]:
        """The protocol's own events for one of the server's."""
        return (sent,)

    def writer(self, sent: Sent, step: str) -> tuple[str, bool]:
        """The step that writes the message which this event opens, and whether its text may be dropped."""
        return step, False

    def pauses(self, interrupts: list[Interrupt]) -> list[Pause]:
        return [self.pause(each) for each in interrupts]

    def pause(self, interrupt: Interrupt) -> Pause:
        question, schema = interrupt.message or "", interrupt.response_schema
        name, arguments = interrupt.reason or "input_required", as_text({"question": question})
        if call := self.course.calls.known(interrupt.tool_call_id):
            name, arguments = call.name, call.arguments
        return Pause(interrupt.id, name, arguments, question, interrupt.tool_call_id, {"schema": schema})

    def users_turn(self, interrupts: list[Interrupt]) -> str | None:
        """The id of the run's interrupt, if that only waits for the next message."""
        return None

    def call_token(self) -> Any:
        """The token of each call that the run leaves to the caller."""
        return None

    @classmethod
    def resume(cls, answers: Sequence[Answer]) -> Resume | None:
        """What resumes the run. None if the server cannot be told, and is refused by not going on."""
        filled = {answer.pause.id: cls.payload(answer) for answer in answers}
        entries = [entry(pause_id, each) for pause_id, each in filled.items()]
        return Resume(entries, taken=taken(filled))

    @classmethod
    def payload(cls, answer: Answer) -> Filled | None:
        """The value that answers one interrupt. None cancels it."""
        schema = answer.pause.token["schema"]
        if not constrains(schema):
            if not answer.pause.call_id:
                return Filled(answer.text, True) if answer.approve is None else Filled(answer.approve)
            schema = APPROVAL
        if any(each.get("type") == "boolean" for each in branches(schema)) and answer.pause.call_id:
            schema = YES_OR_NO  # it may take words too, but these could pass for consent
        if answer.approve is False and not answer.typed and takes_only_text(schema):
            return None
        if (filled := fill(schema, answer)) is None and answer.approve:
            raise needs_values()
        return filled

    @classmethod
    def next_message(cls, interrupt_id: str, text: str, files: Sequence[Attachment]) -> Resume | None:
        """Answers the interrupt that `users_turn` gave. None if the message needs a new thread."""
        return None


def entry(interrupt_id: str, filled: Filled | None) -> Json:
    if filled is None:
        return {"interruptId": interrupt_id, "status": "cancelled"}
    return {"interruptId": interrupt_id, "status": "resolved", "payload": filled.value}


def taken(filled: dict[str, Filled | None]) -> set[str]:
    return {pause_id for pause_id, each in filled.items() if each and each.holds_text}


def tool_message(call_id: str, content: Any) -> Json:
    return {"id": f"{call_id}-answer", "role": "tool", "toolCallId": call_id, "content": as_text(content)}


def needs_values() -> EngineError:
    return EngineError(
        "the pause asks for more than a yes: send its values as JSON, in a message or a reason"
    )
