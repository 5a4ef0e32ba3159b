"""What a turn leaves for the thread's next one."""

import hashlib
from typing import Any

import msgspec

from adapter.model.events import Memo

UNSURE = "unsure"
"""In place of a digest: the thread may hold any instructions, or none."""


class ThreadMemo(msgspec.Struct, frozen=True, omit_defaults=True):
    system: str = ""
    """A digest of the instructions in the thread's system message."""
    in_prompt: bool = False
    """A user's message may hold instructions."""
    trims: bool = False
    """The graph has been seen to remove the system message."""
    sound: bool = False
    """The last run ended with a result for each tool call."""
    replaces: bool = False
    """A message that is sent again is known to take the place of the old one."""
    workers: frozenset[str] = frozenset()
    """The nodes that run before a model, and have been seen at another job than trimming."""
    refused: bool = False
    """The graph was not resumed, since a person refused what it had stopped at."""
    after_resume: bool = False
    """No new run has succeeded since a resume, whose value may have spoilt the state."""
    waits_at: str = ""
    """The interrupt that waits for the user's next message."""
    waits_in: str = ""
    """In a fork, which has no such interrupt: the node that waited so in the thread that it came from."""
    copied: bool = False
    """The thread's state came from another's as JSON, in which an instance of a class is a plain dict."""

    @classmethod
    def of(cls, value: Any) -> "ThreadMemo":
        """Reads a stored memo. Older threads have the digest by itself."""
        return msgspec.convert(value, cls) if isinstance(value, dict) else cls(value or "")

    @property
    def event(self) -> Memo:
        return Memo(msgspec.to_builtins(self))


def digest(instructions: str) -> str:
    return instructions and hashlib.sha256(instructions.encode()).hexdigest()[:16]
