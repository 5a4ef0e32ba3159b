"""A rule's `guard`: a service that judges texts."""

from typing import Annotated, Any, Literal

import msgspec

from adapter.config.base import Name, Seconds
from adapter.config.connection import ConnectionSettings
from adapter.config.refusal import CODE, MESSAGE, STATUS, Status, Words


class GuardSettings(ConnectionSettings, frozen=True, kw_only=True, tag_field="kind"):
    timeout_seconds: Seconds = 10
    on_failure: Literal["refuse", "pass"] = "refuse"
    check: Literal["whole", "growing"] = "whole"
    status: Status = STATUS
    code: Name = CODE
    message: Words = MESSAGE


class ModerationSettings(GuardSettings, frozen=True, kw_only=True, tag="moderation"):
    model: Name | None = None
    categories: tuple[Name, ...] = ()
    thresholds: dict[Name, Annotated[float, msgspec.Meta(ge=0, le=1)]] = {}


class GenericSettings(GuardSettings, frozen=True, kw_only=True, tag="generic"):
    params: dict[str, Any] = {}
