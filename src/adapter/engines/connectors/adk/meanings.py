"""What ADK's values mean, whether they come from its own server or over A2A."""

import re
from typing import Any

from adapter.model.events import CutOff, ToolCall, ToolResult, Usage, arguments_text, as_text, token_count

STRUCTURED_REPLY = "set_model_response"
"""ADK makes this tool up for an agent that has a schema and tools. The agent's text then repeats it."""
CODE = "code_execution"
"""The name under which an executor's work is a tool call."""
_FILTERS = (
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "MODEL_ARMOR",
    "JAILBREAK",
    "IMAGE_SAFETY",
    "IMAGE_RECITATION",
    "IMAGE_PROHIBITED_CONTENT",
)
_CUT_OFF: dict[str, CutOff] = {"MAX_TOKENS": "max_output_tokens"}
_CUT_OFF |= dict.fromkeys(_FILTERS, "content_filter")
_NAMES_AN_ERROR = re.compile("MALFORMED|UNEXPECTED|TOO_MANY|MISSING|ERROR|FAIL|LANGUAGE|NO_IMAGE")


def cut_off(code: Any) -> CutOff | None:
    """What cut the answer off, by a finish reason, which ADK also reports as an error code."""
    return _CUT_OFF.get(code.removeprefix("FinishReason.")) if isinstance(code, str) else None


def is_only_unusual(finish_reason: str, error_message: Any) -> bool:
    """Whether a finish reason that ADK calls an error names none. It does so with all but `STOP`."""
    stock_message = error_message in (None, "", f"Finished with {finish_reason}")
    return stock_message and not _NAMES_AN_ERROR.search(finish_reason)


def usage(counts: Any) -> list[Usage]:
    if not (counts and isinstance(counts, dict)):
        return []

    def total(*kinds: str) -> int:
        return sum(token_count(counts.get(f"{kind}TokenCount")) for kind in kinds)

    read, written = total("prompt", "toolUsePrompt"), total("candidates", "thoughts")
    return [Usage(read, written, total("cachedContent"), total("thoughts"))]


def call_id(call_or_result: dict[str, Any]) -> str:
    return as_text(call_or_result.get("id") or call_or_result.get("name") or "")


def tool_call(call: dict[str, Any]) -> ToolCall:
    return ToolCall(call_id(call), as_text(call.get("name") or "tool"), arguments_text(call.get("args")))


def returned(result: dict[str, Any]) -> Any:
    """What a tool returned. ADK wraps what is not an object in `result`."""
    match result.get("response"):
        case {"result": value, **others} if not others:
            return value
        case response:
            return response or {}


def tool_result(result: dict[str, Any]) -> ToolResult:
    match result.get("response"):
        case {"error": error, **others} if not others:
            return ToolResult(call_id(result), error=as_text(error))
    return ToolResult(call_id(result), as_text(returned(result)))


def returned_text(result: dict[str, Any]) -> str:
    """The result of a tool that skips summarization, as the answer."""
    value = returned(result)
    return "" if value is None or value == {} else as_text(value)


def code_call(its_id: str, code: dict[str, Any]) -> ToolCall:
    return ToolCall(its_id, CODE, arguments_text(code))


def code_result(its_id: str, result: dict[str, Any]) -> ToolResult:
    output, outcome = as_text(result.get("output") or ""), result.get("outcome")
    if outcome in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED"):
        return ToolResult(its_id, error=output or outcome)
    return ToolResult(its_id, output)
