"""What is read of a Responses server's JSON. Servers leave out any field."""

from typing import Any

import msgspec


class Part(msgspec.Struct, gc=False):
    text: str | None = None
    refusal: str | None = None
    annotations: Any = None


class SentItem(msgspec.Struct, gc=False):
    type: str | None = None
    id: str | None = None
    role: str | None = None
    status: str | None = None
    phase: Any = None
    content: str | list[Part] | None = None
    summary: list[Part] | None = None
    call_id: str | None = None
    name: str | None = None
    server_label: str | None = None
    execution: Any = None
    arguments: Any = None
    action: Any = None
    queries: Any = None
    code: Any = None
    output: Any = None
    outputs: Any = None
    output_format: Any = None
    result: Any = None
    results: Any = None
    error: Any = None
    # Foundry's.
    action_id: Any = None
    consent_link: Any = None

    @property
    def is_answer(self) -> bool:
        return self.type in ("message", None) and self.role in ("assistant", None)

    @property
    def is_refusal(self) -> bool:
        parts = self.content if isinstance(self.content, list) else ()
        return any(part.refusal for part in parts) and not any(part.text for part in parts)


class Response(msgspec.Struct, gc=False):
    id: str | None = None
    status: str | None = None
    output: list[SentItem] | None = None
    output_text: str | None = None
    usage: Any = None
    error: Any = None
    incomplete_details: Any = None
    store: Any = None
    agent_session_id: Any = None
    """Foundry's."""


class Sent(msgspec.Struct, gc=False):
    type: str | None = None
    sequence_number: Any = None
    item_id: Any = None
    output_index: Any = None
    content_index: Any = None
    delta: Any = None
    arguments: Any = None
    annotation: Any = None
    part: Any = None
    text: Any = None
    refusal: Any = None
    item: SentItem | None = None
    response: Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None
    # Databricks' ways to tell of an error.
    error_code: Any = None
    databricks_output: Any = None


def words(content: str | list[Part] | None) -> str:
    if isinstance(content, list):
        return "".join(part.text or part.refusal or "" for part in content)
    return content or ""
