"""`[[rules]]`: a condition on a turn, and one thing to do about it."""

from typing import Annotated, Any, Literal

import msgspec

from adapter.config.base import Name, Table

Names = Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)]
Words = Annotated[str, msgspec.Meta(pattern=r"\S")]
Values = Annotated[dict[str, Any], msgspec.Meta(min_length=1)]

ACTIONS = (
    "reject",
    "set_vars",
    "remove_vars",
    "set_extra_fields",
    "remove_extra_fields",
    "add_instructions",
    "redact",
)


class Reject(Table, frozen=True, kw_only=True):
    status: Annotated[int, msgspec.Meta(ge=400, le=599)] = 403
    code: Name = "request_rejected"
    message: Words = "This request is not allowed here."


class Redact(Table, frozen=True, kw_only=True):
    pattern: Name
    replacement: Words = "[redacted]"

    def __post_init__(self) -> None:
        if "\b" in self.pattern:
            raise ValueError("in double quotes TOML reads \\b as a backspace; put `pattern` in single quotes")


class RuleSettings(Table, frozen=True, kw_only=True):
    name: Name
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

    @property
    def action(self) -> str:
        return self._given()[0]

    def __post_init__(self) -> None:
        if not (given := self._given()):
            raise ValueError(f"needs one action: {', '.join(ACTIONS)}")
        if len(given) > 1:
            raise ValueError(f"has {' and '.join(given)}; give each action a rule of its own")

    def _given(self) -> list[str]:
        return [action for action in ACTIONS if getattr(self, action) is not None]
