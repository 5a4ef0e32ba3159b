"""What a caller is told when a rule or its guard says no."""

from typing import Annotated

import msgspec

from adapter.config.base import Name, Table

Status = Annotated[int, msgspec.Meta(ge=400, le=599)]
Words = Annotated[str, msgspec.Meta(pattern=r"\S")]
STATUS, CODE, MESSAGE = 403, "request_rejected", "This request is not allowed here."


class Reject(Table, frozen=True, kw_only=True):
    status: Status = STATUS
    code: Name = CODE
    message: Words = MESSAGE
