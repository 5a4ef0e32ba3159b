"""One line of the probe's checklist."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Literal["ok", "miss", "n/a"]
    detail: str
    hint: str = ""


NOT_TRIED = Finding("n/a", "not tried")
