"""What a fault run writes down: what clients saw, what the engine saw, and what was left at the end."""

import re
from collections import Counter
from dataclasses import dataclass, field

_NAME = re.compile(r"\bu\d+t\d+")


def names_in(text):
    """Each word of a prompt or an answer starts with its turn's name: `u3t17` is user 3's 17th turn."""
    return _NAME.findall(text)


def user_of(name):
    return name.partition("t")[0]


@dataclass
class Script:
    """How the engine answers a turn."""

    ending: str = "done"
    words: int = 5
    pause: float = 0
    padding: int = 0


@dataclass
class Turn:
    name: str
    script: Script
    follows: str | None = None
    """The completed turn whose conversation it goes on with."""
    sent_at: float = 0
    response_id: str | None = None
    thread_id: str | None = None
    deltas: str = ""
    """All that was streamed, over however many connections."""
    status: str | None = None
    """The end that the client was told, if any."""
    code: str | None = None
    refused: bool = False
    """Whether a request about it got a 503."""
    text: str | None = None
    delete_sent: bool = False
    deleted_at: float | None = None

    @property
    def user(self):
        return user_of(self.name)

    @property
    def words(self):
        return [f"{self.name}w{index}{'.' * self.script.padding} " for index in range(self.script.words)]

    @property
    def answer(self):
        return "".join(self.words)


@dataclass
class EngineRun:
    name: str
    user: str
    response_id: str
    thread_id: str
    knew: list[tuple[str, str]]
    """(role, turn) of each message that its session held or was sent, before this prompt."""
    finished: bool = False


@dataclass
class Stored:
    """A response as its owner reads it once the faults are over."""

    status: str
    text: str = ""
    input_items: list[tuple[str, str]] = field(default_factory=list)
    """(role, turn)"""
    others_can_read: bool = False


@dataclass
class Census:
    """An idle process, from inside."""

    tasks: Counter
    turn_objects: Counter
    threads: int
    descriptors: int
    """Apart from those of its connections to PostgreSQL."""
    store_connections: int
    peer_connections: int
    """To the engine or from clients."""
    blocks: int
    """Allocated by Python."""


@dataclass
class Record:
    over_network: bool = False
    """Whether the answer to a commit can be lost."""
    turns: dict[str, Turn] = field(default_factory=dict)
    calm_until: float = 0
    """Before this time there was no kill, and no fault but those that must hurt nobody."""
    engine_runs: list[EngineRun] = field(default_factory=list)
    stored: dict[str, Stored] = field(default_factory=dict)
    """By turn. A response that is not found has no entry."""
    leftovers: dict[str, int] = field(default_factory=dict)
    """Counts of rows that an idle store should not hold."""
    censuses: list[tuple[Census, Census]] = field(default_factory=list)
    """Of each replica, before and after the stretch without kills."""
    surprises: list[str] = field(default_factory=list)
    """Replies and log lines that no fault excuses."""
    faults: Counter = field(default_factory=Counter)
    turns_killed: int = 0
    """Those that were open on a process when it was killed."""
