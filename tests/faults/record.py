"""What a fault run writes down: what clients saw, what the engine saw, and what was left at the end."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field

_NAME = re.compile(r"\bu\d+t\d+")
_LETTERS = str.maketrans("0123456789abcdef", "ghijklmnopqrstuv")
# The word index leaves out what a word shares with the one before it, so a mark is known by its end.
MARK_END = 12
_MARKS = re.compile(rb"[g-v]{%d,}" % MARK_END)


def names_in(text):
    """Each word of a prompt or an answer starts with its turn's name: `u3t17` is user 3's 17th turn."""
    return _NAME.findall(text)


def mark_of(name):
    """A word that only this turn's text holds, and that can be found among any bytes."""
    return hashlib.sha256(name.encode()).hexdigest()[:16].translate(_LETTERS)


def mark_ends_in(data):
    runs = (run.decode() for run in set(_MARKS.findall(data)))
    return {run[start : start + MARK_END] for run in runs for start in range(len(run) - MARK_END + 1)}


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
    thread_deleted: bool = False
    deleted_at: float | None = None

    @property
    def user(self):
        return user_of(self.name)

    @property
    def words(self):
        words = [f"{self.name}w{index}{'.' * self.script.padding} " for index in range(self.script.words)]
        return [words[0] + f"{mark_of(self.name)} ", *words[1:]]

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
    marks: dict[str, set[str]] = field(default_factory=dict)
    """The ends of the marks that are left at the end, by where they are."""
    left_after_erase: list[str] = field(default_factory=list)
    """The users of whom the engine had something when `adapter erase` exited with 0."""
    removals: Counter = field(default_factory=Counter)
    censuses: list[tuple[Census, Census]] = field(default_factory=list)
    """Of each replica, before and after the stretch without kills."""
    surprises: list[str] = field(default_factory=list)
    """Replies and log lines that no fault excuses."""
    faults: Counter = field(default_factory=Counter)
    turns_killed: int = 0
    """Those that were open on a process when it was killed."""
