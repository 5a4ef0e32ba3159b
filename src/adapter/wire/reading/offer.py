"""A request's `tools`, `tool_choice` and format for the answer, as either front spells them."""

import re
from typing import Any

import msgspec

from adapter.config.limits import Limits
from adapter.model.errors import ApiError
from adapter.model.offer import Format, Tool, ToolChoice
from adapter.wire.reading.body import required, typed

_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_MODES = ("auto", "none", "required")


class ToolReader:
    """Reads the functions that a caller offers. The types of its other tools are in `skipped`."""

    def __init__(self, body: dict[str, Any], limits: Limits) -> None:
        self.skipped: list[str] = []
        self._tools: dict[str, Tool] = {}
        given = typed(body.get("tools"), list, "tools") or []
        _check_size(given, "tools", limits)
        for index, tool in enumerate(given):
            self._read(tool, f"tools[{index}]")
        self.choice = self._read_choice(body.get("tool_choice"))
        self.tools = tuple(self._tools.values())

    def _read(self, given: Any, param: str, namespace: str = "") -> None:
        tool = required(given, dict, param, "invalid_type")
        kind = required(tool.get("type"), str, f"{param}.type", "invalid_type")
        if kind == "namespace" and not namespace:
            for index, inner in enumerate(typed(tool.get("tools"), list, f"{param}.tools") or ()):
                self._read(inner, f"{param}.tools[{index}]", _name(tool, param))
        elif kind == "function":
            tool, param = _unnested(tool, "function", param)
            name = "__".join(filter(None, [namespace, _name(tool, param)]))
            if name in self._tools:
                raise ApiError(400, "invalid_value", f"Two tools are named `{name}`.", f"{param}.name")
            self._tools[name] = Tool(
                name,
                typed(tool.get("description"), str, f"{param}.description") or "",
                typed(tool.get("parameters"), dict, f"{param}.parameters") or _NO_ARGUMENTS,
                typed(tool.get("strict"), bool, f"{param}.strict"),
                namespace,
            )
        else:
            self.skipped.append(f"tools.{kind}")

    def _read_choice(self, choice: Any) -> ToolChoice | None:
        kind = choice.get("type") if type(choice) is dict else None
        if kind == "function":
            return {"type": "function", "name": self._chosen(choice).name}
        if kind == "allowed_tools":
            allowed = _unnested(choice, kind, "tool_choice")[0]
            listed = typed(allowed.get("tools"), list, "tool_choice.tools") or ()
            functions = (each for each in listed if type(each) is dict and each.get("type") == "function")
            self._tools = {tool.name: tool for tool in map(self._chosen, functions)}
            choice = allowed.get("mode") or "auto"
        elif kind:  # a hosted tool, which no engine is offered
            self.skipped.append("tool_choice")
            return None
        if choice is not None and choice not in _MODES:
            message = "`tool_choice` must be auto, none, required, or an object that names a function."
            raise ApiError(400, "invalid_value", message, "tool_choice")
        return choice if self._tools else None

    def _chosen(self, choice: dict[str, Any]) -> Tool:
        name = _name(_unnested(choice, "function", "tool_choice")[0], "tool_choice")
        namespace = typed(choice.get("namespace"), str, "tool_choice.namespace")
        if tool := self._tools.get(f"{namespace}__{name}" if namespace else name):
            return tool
        raise ApiError(
            400, "invalid_value", f"`tool_choice` names `{name}`, which is not in `tools`.", "tool_choice"
        )


def read_format(body: dict[str, Any], path: tuple[str, ...], limits: Limits) -> Format | None:
    """The JSON that the field at `path` asks for. Anything else there has no effect."""
    given: Any = body
    for name in path:
        given = given.get(name) if type(given) is dict else None
    kind = given.get("type") if type(given) is dict else None
    if kind == "json_object":
        return Format(kind)
    if kind != "json_schema":
        return None
    _check_size(given, ".".join(path), limits)
    given, param = _unnested(given, kind, ".".join(path))
    return Format(
        kind,
        typed(given.get("name"), str, f"{param}.name") or "response",
        typed(given.get("schema"), dict, f"{param}.schema") or {},
        typed(given.get("strict"), bool, f"{param}.strict"),
        typed(given.get("description"), str, f"{param}.description"),
    )


def _unnested(given: dict[str, Any], kind: str, param: str) -> tuple[dict[str, Any], str]:
    """A thing's fields. Chat Completions puts them in an object that is named after its type."""
    nested = typed(given.get(kind), dict, f"{param}.{kind}")
    return (given, param) if nested is None else (nested, f"{param}.{kind}")


def _name(tool: dict[str, Any], param: str) -> str:
    name: str = required(tool.get("name"), str, f"{param}.name", "invalid_type")
    if not _NAME.fullmatch(name):
        message = f"`{param}.name` must be 1 to 128 letters, digits, `_` or `-`."
        raise ApiError(400, "invalid_value", message, f"{param}.name")
    return name


def _check_size(value: Any, param: str, limits: Limits) -> None:
    try:
        fits = len(msgspec.json.encode(value)) <= limits.schema_bytes
    except TypeError:  # it holds a string so long that it was left in the body
        fits = False
    if not fits:
        message = f"`{param}` can take at most {limits.schema_bytes} bytes as JSON."
        raise ApiError(400, "invalid_value", message, param)
