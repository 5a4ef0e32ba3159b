"""`[agents.NAME]`: the settings that every engine has. A connector adds its own in a subclass."""

from typing import Annotated, Any, Literal

import msgspec

from adapter.config.auth import check_auth_header
from adapter.config.base import Count, FilePath, Name, Table
from adapter.config.checks import check_header_name, check_url
from adapter.config.connection import ConnectionSettings
from adapter.config.spending import PriceSettings

# A caller's key is never passed on, and the adapter frames its own requests.
NEVER_FORWARDED = frozenset(
    {"authorization", "host", "connection", "keep-alive", "upgrade", "expect", "te", "transfer-encoding"}
    | {"content-length", "content-type", "content-encoding", "accept", "accept-encoding"}
)

Words = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=80)]


BACKEND_URLS = ("url", "cancel_url", "delete_url")


class BackendTable(Table, frozen=True, kw_only=True):
    """`[[agents.NAME.backends]]`, as it is written."""

    url: str
    weight: Annotated[float, msgspec.Meta(ge=0, le=10**9)] = 1
    cancel_url: str | None = None
    delete_url: str | None = None

    def __post_init__(self) -> None:
        for setting, url in self.urls.items():
            check_url(setting, url)

    @property
    def urls(self) -> dict[str, str]:
        """Those that are set, by their names as an agent's settings."""
        return {setting: url for setting in BACKEND_URLS if (url := getattr(self, setting)) is not None}


class BackendSettings(BackendTable, frozen=True, kw_only=True):
    agent: "AgentSettings"
    """The agent's settings as they would be if this were its only server."""


class AgentSettings(ConnectionSettings, frozen=True, kw_only=True):
    engine: str
    backends: tuple[BackendSettings, ...] = ()
    name: str = ""
    """What the engine calls this agent. The loader fills in the agent's own name."""
    instructions: str = ""
    vars: dict[str, Any] = {}

    show: frozenset[Literal["reasoning", "tools", "sources", "files", "progress"]] = frozenset()
    empty_reply: Annotated[str, msgspec.Meta(pattern=r"\S")] = "(no reply)"
    expose_errors: bool = False
    answer: Literal["auto", "live", "final"] = "auto"
    """When text is shown: as it comes unless a later step may change it, always so, or at the turn's end."""
    think_tags: bool = False
    client_tools: bool = False
    yes_words: tuple[Words, ...] = ()
    """More messages that approve a pause. `no_words` refuse it, and win."""
    no_words: tuple[Words, ...] = ()

    on_lost_session: Literal["reseed", "fail"] = "reseed"
    recognise_history: bool = False
    cancel_on_disconnect: bool = False

    instructions_via: Literal["engine", "prompt", "var"] | None = None
    """Default: the engine's own field if it has one, else the prompt. `history_via` is alike."""
    instructions_var: Name = "instructions"
    history_via: Literal["engine", "prompt", "var"] | None = None
    history_var: Name = "history"

    forward_headers: tuple[str, ...] = ()

    vars_schema: FilePath | None = None
    extra_fields_schema: FilePath | None = None
    turns_at_once: Count | None = None
    price: PriceSettings | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.forward_headers:
            check_header_name(name)
            if name.lower() in NEVER_FORWARDED:
                raise ValueError(f"`forward_headers` cannot include {name!r}")
        if self.auth:
            check_auth_header(self.auth, self.forward_headers)
