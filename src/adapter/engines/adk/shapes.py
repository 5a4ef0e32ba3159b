"""What the server sends: ADK's `Event`, with the fields that bear on the answer."""

from typing import Any

import msgspec


class _Shape(msgspec.Struct, rename="camel", frozen=True, gc=False):
    pass


class File(_Shape, frozen=True):
    display_name: str | None = None
    mime_type: str | None = None
    file_uri: str | None = None


class Part(_Shape, frozen=True):
    text: str | None = None
    thought: bool | None = None
    function_call: dict[str, Any] | None = None
    function_response: dict[str, Any] | None = None
    executable_code: dict[str, Any] | None = None
    code_execution_result: dict[str, Any] | None = None
    inline_data: File | None = None
    file_data: File | None = None


class Content(_Shape, frozen=True):
    role: str | None = None
    parts: list[Part] | None = None


class Actions(_Shape, frozen=True):
    transfer_to_agent: str | None = None
    skip_summarization: bool | None = None
    escalate: bool | None = None
    requested_tool_confirmations: dict[str, Any] | None = None
    artifact_delta: dict[str, Any] | None = None


class Node(_Shape, frozen=True):
    path: str = ""
    output_for: list[str] | None = None

    @property
    def gives_result(self) -> bool:
        """Whether this node's output is that of the whole run. Partial events do not reliably say."""
        return any("/" not in path for path in self.output_for or ())


class Sent(_Shape, frozen=True):
    id: str = ""
    author: str = ""
    branch: str | None = None
    partial: bool | None = None
    content: Content | None = None
    output: Any = None
    node_info: Node = Node()
    actions: Actions = Actions()
    long_running_tool_ids: list[str] | None = None
    usage_metadata: Any = None
    finish_reason: str | None = None
    error_code: Any = None
    error_message: Any = None
    # A gateway's fields, or the server's own outside a run.
    error: Any = None
    type: Any = None
    detail: Any = None

    @property
    def parts(self) -> list[Part]:
        return (self.content and self.content.parts) or []


SENT = msgspec.json.Decoder(Sent)
