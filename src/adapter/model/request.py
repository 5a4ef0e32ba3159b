"""A request for a turn, whichever base and shape it came in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from adapter.model.room import Hold
from adapter.model.trace import Trace
from adapter.model.transcript import ThreadMessage


@dataclass(frozen=True, slots=True)
class Caller:
    key: str
    user: str | None
    """None is the key's shared bucket."""
    agents: frozenset[str]
    """The agents whose threads this request may touch."""
    locked_vars: Mapping[str, Any] = field(default_factory=dict)
    claims: Mapping[str, Any] = field(default_factory=dict)

    def owns(self, key: str, user: str, agent: str) -> bool:
        return key == self.key and user == self.bucket and agent in self.agents

    @property
    def bucket(self) -> str:
        """The end user as the store names it."""
        return self.user or ""


@dataclass(frozen=True, slots=True)
class ItemRef:
    """An input item that is no message, but whose id may be one of ours."""

    id: str
    is_reference: bool = False


@dataclass(frozen=True, slots=True)
class Approval:
    request_id: str
    approve: bool
    reason: str = ""


InputItem = ThreadMessage | ItemRef | Approval


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnRequest:
    """What a caller asked for. It is an input only: the gate changes a `Draft` of it."""

    id: str
    """The request's UUID, which becomes its response's."""
    caller: Caller
    model: str
    items: list[InputItem]
    inline_files: Mapping[str, Iterable[bytes]] = field(default_factory=dict)
    """The bytes of each inline `FileRef` in `items`, in chunks."""
    instructions: str | None = None
    system: str | None = None
    """The `system` and `developer` messages, joined."""
    vars: dict[str, Any] | None = None
    """None leaves the thread's vars as they are."""
    vars_from: tuple[str, ...] = ()
    """Which of the fields `vars` and `metadata` held any."""
    metadata: dict[str, Any] | None = None
    """What `Response.metadata` shows. None shows the thread's vars."""
    extra_fields: dict[str, Any] = field(default_factory=dict)
    previous_id: str | None = None
    thread_id: str | None = None

    system_holds: bool = False
    follows_echoes: bool = False
    stream: bool = False

    fingerprint: str = ""
    """The same for a request that repeats this one."""
    idempotency_key: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    """The fields that no turn has a use for."""
    trace: Trace | None = None
    body_bytes: int = 0
    hold: Hold = field(default_factory=Hold)
    """Counts what the request and its turn keep in memory."""
