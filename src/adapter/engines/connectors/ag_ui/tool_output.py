"""What a tool of the agent gave: text, and the files in it."""

from typing import Any

from adapter.config.agent import AgentSettings
from adapter.engines.answer.file_line import file_line
from adapter.engines.connectors.ag_ui.dialects import pydantic_ai
from adapter.engines.toolkit.inline_files import made_file
from adapter.model.events import MadeFile, as_text

_MEDIA = ("image", "audio", "video", "document")


def tool_output(content: Any, settings: AgentSettings) -> tuple[str, list[MadeFile]]:
    """A part that has only a URL stays a link. It is never fetched."""
    if not isinstance(content, list):
        text = as_text("" if content is None else content)
        return text, [made_file(settings, None, *file) for file in pydantic_ai.files_in(text)]
    lines, files = [], []
    for part in content:
        match part:
            case {"type": "text", "text": str(text)}:
                lines.append(text)
            case {"type": kind, "source": {"type": "data", "value": str(data)} as source} if kind in _MEDIA:
                files.append(made_file(settings, _name(part), as_text(source.get("mimeType") or ""), data))
                lines.append(f"[{_name(part) or kind}]")
            case {"type": kind, "source": {"type": "url", "value": str(url)}} if kind in _MEDIA:
                lines.append(file_line(_name(part) or kind, url))
            case _:
                return as_text(content), []  # a list of the tool's own, which some servers send as it is
    return "\n".join(lines) if content else "[]", files


def _name(part: dict[str, Any]) -> str | None:
    match part:
        case {"metadata": {"filename": str(name)}}:
            return name
    return None
