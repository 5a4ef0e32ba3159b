"""Rows as Python values, and the JSON inside their blobs."""

from sys import getsizeof
from typing import Any

import msgspec

from adapter.model.events import FunctionCall, Pause, as_text
from adapter.model.journal import Entry, Header
from adapter.model.offer import Format, Tool, ToolChoice
from adapter.model.pieces import PIECE_SIZE
from adapter.model.remains import Remain
from adapter.model.request import Approval
from adapter.model.run_state import RunState
from adapter.model.transcript import ThreadMessage
from adapter.model.turn import Answer, FunctionResult

RUNNING = "in_progress"
DELETED = "deleted"
HISTORY = ("completed", "incomplete", "cancelled")


class SystemText(msgspec.Struct, frozen=True, omit_defaults=True):
    """The system messages that one request gave. Long ones are in a file, so that no row copies them."""

    by: str
    text: str = ""
    file: str = ""
    size: int = 0


class Context(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a thread carries from turn to turn. Each response keeps a copy for forks."""

    vars: dict[str, Any] = {}
    system: str = ""
    """The system messages as formats before 0004 stored them, with no author."""
    from_warm_up: bool = False
    """The next request does not repeat these system messages, so its own are added to them."""
    vars_by: str = ""
    """The response whose request set them. Empty before format 0004."""
    system_texts: tuple[SystemText, ...] = ()

    @property
    def authors(self) -> list[str]:
        return [*filter(None, [self.vars_by]), *(text.by for text in self.system_texts)]

    @property
    def shown_vars(self) -> dict[str, str]:
        """The vars as a response's `metadata`."""
        return {name: as_text(value) for name, value in self.vars.items()}

    def without(self, author: str, before: "Context") -> "Context":
        """The context as it would be if a turn had set nothing. `before` is the one that the turn found."""
        others = tuple(text for text in self.system_texts if text.by != author)
        changes: dict[str, Any] = {"system_texts": others}
        if self.system_texts and not others:
            changes = {"system": before.system, "system_texts": before.system_texts, "from_warm_up": False}
        if self.vars_by == author:
            changes |= {"vars": before.vars, "vars_by": before.vars_by}
        return msgspec.structs.replace(self, **changes)


class Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an app calls a thread. No engine sees it."""

    title: str | None = None
    metadata: dict[str, str] = {}


class EngineState(msgspec.Struct, frozen=True, omit_defaults=True):
    session_id: str | None = None
    seen_depth: int = 0
    """The session has seen the thread's responses down to this depth."""
    memo: Any = None
    pauses: dict[str, Pause] = {}
    """The approvals that can be answered, by item id. Any next turn takes them all."""
    unasked: bool = False
    """A rule has withheld the answer that had the pauses, so the next turn refuses them."""
    sealed: list[str] = []
    """Encrypted originals of the pauses and the calls that wait, if a rule has changed them."""
    calls: dict[str, FunctionCall] = {}
    """The caller's tools that the session waits for, by our call id."""
    calls_taken: bool = False
    """A turn has answered or abandoned them. They stay until it is sure that the session has heard so."""
    dropped: bool = False
    """A delete took the session away."""
    engine: str = ""
    """The connector that wrote this state. Another could not read it. Empty in states of format 0002."""
    backend: str = ""
    """The name of the server that has the thread. Empty in states of format 0002, and until one has it."""
    by_plain_url: bool = False
    """That server was its agent's one `url`, which may since have been edited to another address for it."""
    left_behind: tuple[Remain, ...] = ()
    """Sessions that the thread moved away from before format 0004. They go when the thread does."""

    @property
    def has_backend(self) -> bool:
        """Whether a server has the thread. One of format 0002 has, though it names no server or engine."""
        return bool(self.backend or self.session_id) or not (self.engine or self.dropped)

    @property
    def claimed(self) -> "EngineState":
        """The state once a turn has taken its pauses and calls."""
        return msgspec.structs.replace(
            self, pauses={}, unasked=False, sealed=[], calls_taken=bool(self.calls)
        )

    @property
    def awaits_approval(self) -> bool:
        return bool(self.pauses) and not self.unasked

    @property
    def session(self) -> Remain | None:
        if not self.session_id:
            return None
        return Remain(self.session_id, self.backend, self.by_plain_url, engine=self.engine)

    @property
    def sessions(self) -> list[Remain]:
        return [*filter(None, [self.session]), *self.left_behind]


class Messages(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one response added to its thread."""

    seeds: tuple[ThreadMessage, ...] = ()
    """Seeded history. It stays when the turn fails or is deleted."""
    prompt: ThreadMessage | None = None
    approvals: tuple[Approval, ...] = ()
    answer: tuple[ThreadMessage, ...] = ()
    in_parts: tuple[str, ...] = ()
    """Only as stored: the fields that are left empty here, and kept in `message_parts`."""

    @property
    def asked(self) -> tuple[ThreadMessage, ...]:
        return (*self.seeds, self.prompt) if self.prompt else self.seeds

    @property
    def exchange(self) -> tuple[ThreadMessage, ...]:
        return (self.prompt, *self.answer) if self.prompt else self.answer


class Offer(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an operator is shown of a request's tools and format."""

    tools: tuple[str, ...] = ()
    """Only their names, since a client sends all its definitions again with every turn."""
    format: Format | None = None
    """Without its schema, if that is too large for a row."""

    @classmethod
    def of(cls, tools: tuple[Tool, ...], wanted: Format | None) -> "Offer | None":
        if not (tools or wanted):
            return None
        if wanted and len(encode(wanted)) > PIECE_SIZE:
            wanted = Format(wanted.type, wanted.name, strict=wanted.strict)
        return cls(tuple(tool.name for tool in tools), wanted)


class Diagnosis(msgspec.Struct, frozen=True, omit_defaults=True):
    """What callers are not shown of how a turn went."""

    session_id: str | None = None
    reseed: str = ""
    detail: str = ""
    offer: Offer | None = None
    unreached: bool = False
    """The turn failed or was cancelled before its engine knew of it, so a retry can run it again."""
    after: EngineState | None = None
    """The memo as the turn left it, if its engine can fork and its session saw the turn."""
    unreachable: tuple[str, ...] = ()
    """The listed backends to which it could not connect."""


class Brief(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a turn that can be joined was asked, beyond its messages. It is kept only while the turn runs."""

    continues: bool = False
    found: EngineState = EngineState()
    """The thread's, as the turn found it. A delete can change the thread's own meanwhile."""
    answers: tuple[Answer, ...] = ()
    results: tuple[FunctionResult, ...] = ()
    abandoned: tuple[FunctionCall, ...] = ()
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice | None = None
    format: Format | None = None
    instructions: str = ""
    extra_fields: dict[str, Any] = {}
    vars: dict[str, Any] = {}
    facts: dict[str, Any] = {}
    """These two only if no key has a secret to seal them with."""
    sealed: list[str] = []
    trace_headers: dict[str, str] = {}


class Thread(msgspec.Struct, frozen=True):
    id: str
    key_name: str
    end_user: str
    agent: str
    parent_id: str | None
    fork_depth: int
    head_id: str
    head_depth: int
    status: str
    latest_id: str | None
    latest_depth: int
    epoch: int
    digest: int
    created_at: float
    updated_at: float
    preview: str | None
    context: Context
    engine_state: EngineState
    hidden: str | None = None
    """`DELETED`, or the socket whose unstored turns it holds."""
    chat: str | None = None
    label: Label | None = None
    safety_identifier: str | None = None
    stand_in_user: str | None = None
    """The `safety_identifier` that it was made under, if it was made with no `user`."""
    unidentified_depth: int = 0
    """Its responses down to this depth were made before it had a `safety_identifier`."""
    shares_user: int = 0
    """1 if it is from before format 0004, when a key's callers with no `user` were one to an engine."""
    kept_depth: int | None = None
    """Set once it is deleted. Forks stand on its responses down to this depth, and no read sees the rest."""
    stopping_until: float | None = None
    """Set while a call to stop its last turn is on its way to the engine, to the time that it is given up."""

    @property
    def is_shown_to_operators(self) -> bool:
        """Whether the console shows it. A deleted one is shown once it has only what forks stand on."""
        return self.hidden is None or (self.kept_depth or 0) >= self.head_depth

    def safety_identifier_at(self, depth: int) -> str | None:
        return self.safety_identifier if depth > self.unidentified_depth else None

    @property
    def user(self) -> str | None:
        """The end user as its engine knows them. It never changes, since sessions are kept under it."""
        return self.end_user or self.stand_in_user

    @property
    def anonymous_id(self) -> str | None:
        """The id of its own end user in the engine, if it names none. Such a caller may be anyone."""
        return None if self.user or self.shares_user else self.id

    @property
    def head(self) -> "ResponseRef":
        owner = self.key_name, self.end_user, self.agent
        return ResponseRef(self.head_id, *owner, self.id, self.head_depth, self.status, self.hidden)


class ResponseRef(msgspec.Struct, frozen=True):
    """Where a response stands in the tree."""

    id: str
    key_name: str
    end_user: str
    agent: str
    thread_id: str
    depth: int
    status: str
    hidden: str | None = None
    """The socket that an unstored response is for, or `DELETED` if it went with its thread."""


class Ancestor(msgspec.Struct, frozen=True):
    """One response on a thread's path."""

    id: str
    depth: int
    status: str
    messages: Messages
    journal: list[Entry] | None = None
    """Only if asked for, and the turn ran tools."""

    @property
    def history(self) -> tuple[ThreadMessage, ...]:
        return self.messages.seeds + (self.messages.exchange if self.status in HISTORY else ())

    @property
    def size(self) -> int:
        """What the text of its messages takes in memory."""
        return sum([getsizeof(said.text) for said in (*self.messages.seeds, *self.messages.exchange)])


encode = msgspec.json.encode
decode_context = msgspec.json.Decoder(Context).decode
decode_label = msgspec.json.Decoder(Label).decode
decode_engine_state = msgspec.json.Decoder(EngineState).decode
decode_messages = msgspec.json.Decoder(Messages).decode
decode_diagnosis = msgspec.json.Decoder(Diagnosis).decode
decode_run_state = msgspec.json.Decoder(RunState).decode
decode_brief = msgspec.json.Decoder(Brief).decode
decode_header = msgspec.json.Decoder(Header).decode
decode_journal = msgspec.json.Decoder(list[Entry]).decode
