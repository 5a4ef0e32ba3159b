"""An OpenAI-style server's settings and request, and the parts of a reply that both its APIs have."""

from collections.abc import Iterator
from typing import Any, TypeVar
from urllib.parse import urlsplit

from adapter.config.agent import AgentSettings
from adapter.engines.base import Engine
from adapter.engines.errors import BadAttachment
from adapter.engines.toolkit.inline_files import made_file
from adapter.engines.toolkit.loose_json import Json
from adapter.model.errors import ConfigError
from adapter.model.events import Failure, MadeFile, Usage, as_text, token_count
from adapter.model.offer import Tool, ToolChoice
from adapter.model.turn import Attachment, Turn

END_MARK = b"[DONE]"
SHORTEST_REPEAT = 5
"""A delta that repeats all the text before it may be the model's own words, if it is shorter than this."""
_TEXT_TYPES = ("json", "xml", "yaml", "toml")


class OpenAiStyleSettings(AgentSettings, frozen=True, kw_only=True):
    options: dict[str, Any] = {}
    """Fields of every request, such as `temperature`. A caller's `extra_fields` cannot change them."""
    omit: frozenset[str] = frozenset()
    """Fields that the connector would send, and that this server refuses."""


S = TypeVar("S", bound=OpenAiStyleSettings)


class OpenAiStyle(Engine[S]):
    path: str
    root_base = "/v1"
    """What comes before `path` if the configured URL has no path."""
    format_field: str
    needed_fields: frozenset[str]
    optional_fields: frozenset[str]

    def __init__(self, settings: S) -> None:
        super().__init__(settings)
        self.base_url = settings.url
        self.own_fields = self.needed_fields | self.optional_fields
        if taken := sorted(settings.options.keys() & self.own_fields):
            raise ConfigError(f"options.{taken[0]}: the connector fills this field itself")
        format_names = {"format", self.format_field}
        if not settings.omit <= (
            optional := self.optional_fields | format_names | {"tool_choice", "metadata"}
        ):
            raise ConfigError(f"omit: only these can be left out: {', '.join(sorted(optional))}")
        if settings.client_tools and not isinstance(settings.options.get("tools", []), list):
            raise ConfigError("options.tools: must be a list, so that the caller's tools can join it")
        self.may_send_format = not settings.omit & format_names

    def url(self, *more: str) -> str:
        """The endpoint's URL. The configured one may be the server's root, its `/v1` base or that itself."""
        parts = urlsplit(self.base_url)
        base = (parts.path.rstrip("/") or self.root_base).removesuffix(self.path)
        return parts._replace(path="/".join([base + self.path, *more])).geturl()

    def body(self, turn: Turn, **fields: Any) -> Json:
        fields |= {"model": self.settings.name, "stream": True, "user": turn.engine_user}
        kept = {name: value for name, value in fields.items() if value is not None}
        for name in self.settings.omit:
            kept.pop(name, None)
        return {**turn.extra_fields, **self.settings.options, **kept}

    def offer(self, body: Json, tools: list[Json], choice: ToolChoice | Json | None) -> None:
        """Adds the caller's tools to the operator's. Servers refuse a choice that comes with no tools."""
        if tools:
            body["tools"] = [*body.get("tools", ()), *tools]
            if choice and "tool_choice" not in self.settings.omit:
                body.setdefault("tool_choice", choice)


class Images:
    """The images of one answer. A server can send each again with its final result."""

    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._seen: set[int] = set()

    def once(self, encoded: str, media_type: str | None = None) -> Iterator[MadeFile]:
        if hash(encoded) not in self._seen:
            self._seen.add(hash(encoded))
            yield made_file(self._settings, None, media_type, encoded)


def definition(tool: Tool) -> Json:
    strict = {} if tool.strict is None else {"strict": tool.strict}
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters, **strict}


def is_text(file: Attachment) -> bool:
    return file.media_type.startswith("text/") or file.media_type.endswith(_TEXT_TYPES)


async def quoted(file: Attachment) -> str:
    """A text file as part of a prompt, which is the one way that every model server takes it."""
    try:
        return f"File {as_text([file.filename])[1:-1]}:\n{(await file.read()).decode('utf-8-sig')}"
    except UnicodeDecodeError:
        raise BadAttachment(f"The text file {file.filename!r} is not UTF-8. Save it as UTF-8.") from None


def is_own_event(name: str, data: bytes) -> bool:
    """Whether it is a notice under a name of the server's own. A tool's error is not the turn's."""
    if name in ("", "message") or name.startswith("response.") or b'"choices"' in data:
        return False
    return "tool" in name or not ("error" in name or data.lstrip().startswith(b"{"))


def usage_of(usage: Any) -> Usage | None:
    """Counts tokens. Servers mix the names of the two APIs, and have some of their own."""

    def count(*paths: str) -> int:
        for path in paths:
            value = usage
            for key in path.split("."):
                value = value.get(key) if isinstance(value, dict) else None
            if found := token_count(value):
                return found
        return 0

    counted = Usage(
        count("input_tokens", "prompt_tokens"),
        count("output_tokens", "completion_tokens"),
        count(
            "input_tokens_details.cached_tokens",
            "prompt_tokens_details.cached_tokens",
            "prompt_cache_hit_tokens",
            "cached_tokens",
        ),
        count(
            "output_tokens_details.reasoning_tokens",
            "completion_tokens_details.reasoning_tokens",
            "reasoning_tokens",
        ),
    )
    return None if counted == Usage() else counted


def failure(error: Any) -> Failure:
    """The failure of an error object, or of whatever a server sends in its place."""
    if not (isinstance(error, dict) and error.get("message")):
        return Failure(as_text(error))
    labels = [as_text(error[key]) for key in ("code", "type") if error.get(key) not in (None, "", "error")]
    return Failure(as_text(error["message"]) + (f" ({', '.join(labels)})" if labels else ""))


def unrun(names: list[str]) -> Failure:
    return Failure(f"the model waits for its client to run a tool: {', '.join(names)}")
