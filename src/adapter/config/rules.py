"""`[[rules]]`: a condition on a turn, and one thing to do about it."""

from typing import Annotated, Any, Literal

import msgspec

from adapter.config.base import Name, Table
from adapter.config.guards import GenericSettings, ModerationSettings
from adapter.config.refusal import Reject, Words

Names = Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)]
Values = Annotated[dict[str, Any], msgspec.Meta(min_length=1)]
Side = Literal["input", "output"]
DetectorName = Literal["card", "iban", "email", "phone"]

ACTIONS = (
    "reject",
    "set_vars",
    "remove_vars",
    "set_extra_fields",
    "remove_extra_fields",
    "add_instructions",
    "redact",
    "guard",
)
OUTPUT_ACTIONS = ("reject", "redact", "guard")


class Redact(Table, frozen=True, kw_only=True):
    pattern: Name | None = None
    detect: tuple[DetectorName, ...] = ()
    replacement: Words = "[redacted]"

    def __post_init__(self) -> None:
        if not (self.pattern or self.detect):
            raise ValueError("needs a `pattern`, or a list of detectors in `detect`")
        if "\b" in (self.pattern or ""):
            raise ValueError("in double quotes TOML reads \\b as a backspace; put `pattern` in single quotes")


class RuleSettings(Table, frozen=True, kw_only=True):
    name: Name
    on: Annotated[frozenset[Side], msgspec.Meta(min_length=1)] = frozenset({"input"})
    when: Words | None = None
    agents: Names | None = None
    keys: Names | None = None
    mode: Literal["enforce", "audit"] = "enforce"

    reject: Reject | None = None
    set_vars: Values | None = None
    remove_vars: Names | None = None
    set_extra_fields: Values | None = None
    remove_extra_fields: Names | None = None
    add_instructions: Words | None = None
    redact: Redact | None = None
    guard: ModerationSettings | GenericSettings | None = None

    @property
    def action(self) -> str:
        return self._given()[0]

    def __post_init__(self) -> None:
        if not (given := self._given()):
            raise ValueError(f"needs one action: {', '.join(ACTIONS)}")
        if len(given) > 1:
            raise ValueError(f"has {' and '.join(given)}; give each action a rule of its own")
        if "output" in self.on and given[0] not in OUTPUT_ACTIONS:
            raise ValueError(f"{given[0]} works on input only; on output use {', '.join(OUTPUT_ACTIONS)}")
        if self.guard and self.guard.check == "growing" and "output" not in self.on:
            raise ValueError('only an answer can be checked as it grows; add "output" to `on`')

    def _given(self) -> list[str]:
        return [action for action in ACTIONS if getattr(self, action) is not None]
