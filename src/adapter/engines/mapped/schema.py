"""The tables of a mapping, as they are written."""

from typing import Annotated, Any, Literal

import msgspec

from adapter.config.base import Name, Seconds, Table

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
Source = str | Annotated[list[str], msgspec.Meta(min_length=1)]
"""A CEL expression, or several, of which the first that has a value counts."""


class CallTable(Table, frozen=True, kw_only=True):
    method: Method = "POST"
    url: str = ""
    headers: dict[str, Any] = {}
    body: Any = None
    form: dict[str, Any] | None = None


class ListTable(CallTable, frozen=True, kw_only=True):
    method: Method = "GET"
    each: str


class DeleteTable(CallTable, frozen=True, kw_only=True):
    method: Method = "DELETE"
    list: ListTable | None = None


class UploadTable(CallTable, frozen=True, kw_only=True):
    when: str | None = None
    id: str | None = None
    delete: DeleteTable | None = None

    def __post_init__(self) -> None:
        if self.delete and not self.id:
            raise ValueError("`delete` needs an `id`, which says what the engine calls the file")


class RequestTable(CallTable, frozen=True, kw_only=True):
    framing: Literal["sse", "ndjson", "json"] | None = None


class FollowTable(RequestTable, frozen=True, kw_only=True):
    method: Method = "GET"
    poll_seconds: Seconds | None = None


class WatchTable(RequestTable, frozen=True, kw_only=True):
    method: Method = "GET"


class ResumeTable(RequestTable, frozen=True, kw_only=True):
    when: str | None = None
    watch: WatchTable | None = None
    then_say: str | None = None


class CheckTable(CallTable, frozen=True, kw_only=True):
    method: Method = "GET"
    when: str | None = None
    lost: str


class DownloadTable(CallTable, frozen=True, kw_only=True):
    method: Method = "GET"


class SessionTable(Table, frozen=True, kw_only=True):
    minted_by: Literal["engine", "adapter"] = "engine"
    lost: str | None = None


class ToolTable(Table, frozen=True, kw_only=True):
    id: Source
    name: Source | None = None
    arguments: Source | None = None
    output: Source | None = None
    error: Source | None = None


class PauseTable(Table, frozen=True, kw_only=True):
    id: Source
    name: Source
    arguments: Source | None = None
    question: Source | None = None
    token: Source | None = None


class FunctionCallTable(Table, frozen=True, kw_only=True):
    id: Source
    name: Source
    arguments: Source | None = None


class CitationTable(Table, frozen=True, kw_only=True):
    url: Source | None = None
    title: Source | None = None
    start: Source | None = None
    end: Source | None = None
    retrieved: bool = False

    def __post_init__(self) -> None:
        if self.url is None and self.title is None:
            raise ValueError("give `url`, `title` or both")
        if self.start is not None and self.end is None:
            raise ValueError("`start` needs an `end`")


class FileTable(Table, frozen=True, kw_only=True):
    id: Source | None = None
    name: Source | None = None
    media_type: Source | None = None
    base64: Source | None = None
    text: Source | None = None
    ref: Source | None = None

    def __post_init__(self) -> None:
        if [self.base64, self.text, self.ref].count(None) != 2:
            raise ValueError("give either `base64`, or a `ref` for [download], or `text`")


class UsageTable(Table, frozen=True, kw_only=True):
    input_tokens: Source | None = None
    output_tokens: Source | None = None
    cached_tokens: Source | None = None
    reasoning_tokens: Source | None = None
    add: bool = False


class RuleTable(Table, frozen=True, kw_only=True):
    name: Name | None = None
    when: str | None = None
    each: Source | None = None
    save: dict[str, Source] = {}
    session: Source | None = None
    run: Source | None = None
    break_: bool = msgspec.field(default=False, name="break")
    step: Source | None = None
    reasoning: Source | None = None
    reasoning_so_far: Source | None = None
    progress: Source | None = None
    tool: ToolTable | None = None
    tentative: bool = False
    replace_text: Source | None = None
    text: Source | None = None
    text_so_far: Source | None = None
    final_text: Source | None = None
    closing_text: Source | None = None
    result: Source | None = None
    data: Source | None = None
    citation: CitationTable | None = None
    file: FileTable | None = None
    function_call: FunctionCallTable | None = None
    usage: UsageTable | None = None
    finish_reason: Source | None = None
    pause: PauseTable | None = None
    error: Source | None = None
    done: bool = False


class MappingTable(Table, frozen=True, kw_only=True):
    params: dict[str, Any] = {}
    session: SessionTable = SessionTable()
    check: CheckTable | None = None
    upload: UploadTable | None = None
    request: RequestTable
    resume: ResumeTable | list[ResumeTable] = []
    follow: FollowTable | None = None
    download: DownloadTable | None = None
    cancel: CallTable | None = None
    delete: DeleteTable | list[DeleteTable] = []
    rules: list[dict[str, Any]] = []
    """Each is decoded apart, so that a mistake can be told by the rule's name. So for `at_close`."""
    at_close: list[dict[str, Any]] = []
