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

    @classmethod
    def of(cls, value: Any) -> "ThreadMemo":
        """Older threads have the digest by itself."""
        return msgspec.convert(value, cls) if isinstance(value, dict) else cls(value or "")

    @property
    def event(self) -> Memo:
        return Memo(msgspec.to_builtins(self))


def digest(instructions: str) -> str:
    return instructions and hashlib.sha256(instructions.encode()).hexdigest()[:16]
