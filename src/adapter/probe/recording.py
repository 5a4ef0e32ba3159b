"""The file that `adapter probe --record` writes and `--replay` reads. It holds no secret."""

import itertools
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from adapter.engines.secrets import Redactor
from adapter.model import events
from adapter.model.errors import ConfigError
from adapter.model.journal import Withdrawn
from adapter.probe.conversation import ProbedTurn
from adapter.probe.view import describe

_AFTER_LINE_END = re.compile(r"(?<=\n)(?=[^\r\n])")


class RecordedCall(msgspec.Struct, omit_defaults=True):
    method: str
    path: str
    sent: str = ""
    """The request's body, for people to read. A replay does not compare it."""
    status: int = 200
    headers: dict[str, str] = {}
    body: list[str] = []
    """In pieces, so that changes show well in a diff."""
    whole: bool = True
    """False if the reply broke off, or was left before its end."""


class RecordedTurn(msgspec.Struct):
    prompt: str
    calls: list[RecordedCall]
    outcome: list[str]


class Recording(msgspec.Struct, omit_defaults=True):
    version: Literal[1]
    turns: Annotated[list[RecordedTurn], msgspec.Meta(min_length=1)]
    approval: list[RecordedTurn] = []
    """The turn of `--pause`, and the one that answers it."""
    approved: bool = False


def pieces(body: str) -> list[str]:
    return _AFTER_LINE_END.split(body) if body else []


def outcome(exchange: ProbedTurn, redactor: Redactor) -> list[str]:
    """What a turn gave, however its text was cut into deltas. Session ids can differ from run to run."""
    given: list[Any] = [
        events.Text(entry) if isinstance(entry, str) else entry
        for entry in exchange.entries
        if entry != "" and not isinstance(entry, Withdrawn)
    ]
    given += exchange.events(events.Done) + exchange.events(events.Failure)
    if exchange.cancel_from is not None and not exchange.error:  # its first output stopped it
        first = exchange.steps("event")[-1]
        if isinstance(first, events.MadeFile):  # a replay may not have its bytes
            first = msgspec.structs.replace(first, data=b"")
        given.append(events.Text(first.text or "") if isinstance(first, events.WholeText) else first)
    joined = []
    for kind, run in itertools.groupby(given, type):
        if kind in (events.Text, events.Reasoning):
            joined.append(kind("".join(event.delta for event in run)))
        else:
            joined.extend(run)
    return [describe(event, redactor) for event in joined]


def comparable(outcome: list[str]) -> list[str]:
    """An outcome without its pauses' tokens, which can hold ids that are new for each run."""
    return [re.sub(r"^(pause .*) token=.*", r"\1", line, flags=re.DOTALL) for line in outcome]


def read(path: Path) -> Recording:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Recording)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path}: is not a recording of `adapter probe --record`: {error}") from None


def check_target(path: Path) -> None:
    """A slip such as `--record adapter.toml` must not cost a file."""
    if path.is_file() and path.stat().st_size:
        try:
            read(path)
        except ConfigError:
            raise ConfigError(f"{path}: is not a recording, so it is not overwritten") from None


def write(path: Path, recording: Recording) -> None:
    try:
        path.write_bytes(msgspec.json.format(msgspec.json.encode(recording), indent=1) + b"\n")
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}") from None
