"""What the server and a checker say to each other.

A job is three parts: the schema, the answer and an `Order`. Each part comes in pieces that have their length
before them, and ends with an empty piece. The checker replies with a `Verdict` on each line.
"""

import struct
from typing import Literal

import msgspec

LENGTH = struct.Struct("!I")
MIB = 1 << 20


class Order(msgspec.Struct, frozen=True):
    has_answer: bool
    """Without one, only the schema is judged."""
    cpu_seconds: float
    memory_bytes: int


class Fault(msgspec.Struct, frozen=True):
    of: Literal["schema", "answer"]
    cause: str
    """In words for the caller. They quote no value of the answer."""


class Verdict(msgspec.Struct, frozen=True):
    fault: Fault | None = None
    is_final: bool = True
    """If not, it stands only if the checker meets a limit before it can say more."""
    is_spent: bool = False
    """The checker has grown, and should get no other job."""
