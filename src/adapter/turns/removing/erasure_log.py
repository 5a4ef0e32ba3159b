"""Reads back the lines that `adapter erase` has logged."""

from pathlib import Path

import msgspec

from adapter.model.errors import ConfigError
from adapter.turns.removing.erasing import BEGUN


class _Line(msgspec.Struct):
    key: str
    user_id: str
    before: float


def erasures_in(log: Path) -> dict[tuple[str, str], float]:
    """The time of each user's last erasure, by key and id. A line may have a prefix, as from journalctl."""
    found: dict[tuple[str, str], float] = {}
    try:
        with log.open(encoding="utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                if BEGUN in line:
                    erased = _decoded(line[max(line.find("{"), 0) :], f"{log}, line {number}")
                    user = erased.key, erased.user_id
                    found[user] = max(found.get(user, 0), erased.before)
    except OSError as error:
        raise ConfigError(f"{log} cannot be read: {error.strerror}") from None
    if not found:
        raise ConfigError(f"{log} has no `{BEGUN}` line. Give what `adapter erase` wrote to stderr, in UTF-8")
    return found


def _decoded(line: str, where: str) -> _Line:
    try:
        return msgspec.json.decode(line, type=_Line)
    except msgspec.DecodeError as error:
        raise ConfigError(f"{where}: not a line as `adapter erase` wrote it ({error})") from None
