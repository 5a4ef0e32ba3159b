"""What a server sends."""

from typing import Any

import msgspec


class _Shape(msgspec.Struct, rename="camel", gc=False):
    pass


class Interrupt(_Shape):
    id: str
    reason: str | None = None
    message: str | None = None
    tool_call_id: str | None = None
    response_schema: dict[str, Any] | None = None
    metadata: Any = None


class Outcome(_Shape):
    type: str
    interrupts: list[Interrupt] | None = None
    pending_tool_call_ids: list[str] | None = None


class Sent(_Shape):
    """Any event. Fields whose type differs from one event to another are left unchecked."""

    type: str = ""
    message_id: str | None = None
    delta: Any = None
    role: Any = None
    subagent_run_id: str | None = None
    tool_call_id: str | None = None
    tool_call_name: str | None = None
    parent_message_id: str | None = None
    content: Any = None
    snapshot: Any = None
    messages: Any = None
    entity_id: str | None = None
    encrypted_value: str | None = None
    name: Any = None
    value: Any = None
    message: Any = None
    code: Any = None
    finish_reason: Any = None
    metadata: Any = None
    result: Any = None
    outcome: Any = None
    usage: Any = None
    step_name: Any = None
    activity_type: Any = None
    patch: Any = None
    run_id: Any = None
    raw_event: msgspec.Raw = msgspec.Raw()
    source: Any = None
    event: Any = None
    # A gateway's fields.
    error: Any = None
    detail: Any = None

    def as_inner(self) -> "Sent":
        """The same event as a sub-agent's, so that the caller is not shown what it begins."""
        return msgspec.structs.replace(self, subagent_run_id="inner")


SENT = msgspec.json.Decoder(Sent)
