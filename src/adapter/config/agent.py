"""`[agents.NAME]`: the settings that every engine has. A connector adds its own in a subclass."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from adapter.config.base import Count, FilePath, Name, Table

HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
# A caller's key is never passed on, and the adapter frames its own requests.
NEVER_FORWARDED = frozenset(
    {"authorization", "host", "connection", "keep-alive", "upgrade", "expect", "te", "transfer-encoding"}
    | {"content-length", "content-type", "content-encoding", "accept", "accept-encoding"}
)


def check_url(setting: str, url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError(f"`{setting}` must be an http:// or https:// URL with a host")
    if parts.username is not None:
        raise ValueError(f"`{setting}` must not hold credentials; put them in `headers`")


def check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        check_header_name(name)
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"`headers.{name}` must be printable ASCII on one line")


def check_header_name(name: str) -> None:
    if not HEADER_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a header name")


class AgentSettings(Table, frozen=True, kw_only=True):
    engine: str
    url: str
    name: str = ""
    """What the engine calls this agent. The loader fills in the agent's own name."""
    headers: dict[str, str] = {}
    instructions: str = ""
    vars: dict[str, Any] = {}

    show: frozenset[Literal["reasoning", "tools", "sources", "files", "progress"]] = frozenset()
    empty_reply: Annotated[str, msgspec.Meta(pattern=r"\S")] = "(no reply)"
    expose_errors: bool = False
    answer: Literal["auto", "live", "final"] = "auto"
    """When text is shown: as it comes unless a later step may change it, always so, or at the turn's end."""
    think_tags: bool = False
    client_tools: bool = False

    on_lost_session: Literal["reseed", "fail"] = "reseed"
    recognise_history: bool = False
    cancel_on_disconnect: bool = False

    instructions_via: Literal["engine", "prompt", "var"] | None = None
    """Default: the engine's own field if it has one, else the prompt. `history_via` is alike."""
    instructions_var: Name = "instructions"
    history_via: Literal["engine", "prompt", "var"] | None = None
    history_var: Name = "history"

    forward_headers: tuple[str, ...] = ()
    ca_bundle: FilePath | None = None
    client_cert: FilePath | None = None
    client_key: FilePath | None = None
    connect_retries: Annotated[int, msgspec.Meta(ge=0, le=10)] = 0

    vars_schema: FilePath | None = None
    extra_fields_schema: FilePath | None = None
    turns_at_once: Count | None = None

    def __post_init__(self) -> None:
        check_url("url", self.url)
        check_headers(self.headers)
        for name in self.forward_headers:
            check_header_name(name)
            if name.lower() in NEVER_FORWARDED:
                raise ValueError(f"`forward_headers` cannot include {name!r}")
        if self.client_key and not self.client_cert:
            raise ValueError("`client_key` needs `client_cert`")
