"""What the server sends: ADK's `Event`, with the fields that bear on the answer."""

from typing import Any

import msgspec


class _Shape(msgspec.Struct, rename="camel", frozen=True, gc=False):
    pass


class File(_Shape, frozen=True):
    display_name: str | None = None
    mime_type: str | None = None
    file_uri: str | None = None
    data: str | None = None


class Part(_Shape, frozen=True):
    text: str | None = None
    thought: bool | None = None
    function_call: dict[str, Any] | None = None
    function_response: dict[str, Any] | None = None
    executable_code: dict[str, Any] | None = None
    code_execution_result: dict[str, Any] | None = None
    inline_data: File | None = None
    file_data: File | None = None

    @property
    def stands_apart(self) -> bool:
        """Whether it is a file or code, which parts the text before it from the text after it."""
        others = (self.inline_data, self.file_data, self.executable_code, self.code_execution_result)
        return any(other is not None for other in others)


class Content(_Shape, frozen=True):
    role: str | None = None
    parts: list[Part] | None = None


class Source(_Shape, frozen=True):
    uri: str | None = None
    title: str | None = None


class Chunk(_Shape, frozen=True):
    web: Source | None = None
    retrieved_context: Source | None = None
    maps: Source | None = None

    @property
    def url_and_title(self) -> tuple[str, str]:
        source = self.web or self.retrieved_context or self.maps or Source()
        return source.uri or "", source.title or ""


class Segment(_Shape, frozen=True):
    part_index: int | None = None
    start_index: int | None = None
    end_index: int | None = None
    text: str | None = None


class Support(_Shape, frozen=True):
    segment: Segment | None = None
    grounding_chunk_indices: list[int] | None = None


class Grounding(_Shape, frozen=True):
    grounding_chunks: list[Chunk] | None = None
    grounding_supports: list[Support] | None = None


class Actions(_Shape, frozen=True):
    transfer_to_agent: str | None = None
    skip_summarization: bool | None = None
    escalate: bool | None = None
    requested_tool_confirmations: dict[str, Any] | None = None
    artifact_delta: dict[str, int] | None = None


class Node(_Shape, frozen=True):
    path: str = ""
    output_for: list[str] | None = None

    @property
    def gives_result(self) -> bool:
        """Whether this node's output is that of the whole run. Partial events do not reliably say."""
        return any("/" not in path for path in self.output_for or ())


class Sent(_Shape, frozen=True):
    id: str = ""
    invocation_id: str | None = None
    author: str = ""
    branch: str | None = None
    partial: bool | None = None
    content: Content | None = None
    output: Any = None
    node_info: Node = Node()
    actions: Actions = Actions()
    long_running_tool_ids: list[str] | None = None
    grounding_metadata: Grounding | None = None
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
PART = msgspec.json.Decoder(Part)
