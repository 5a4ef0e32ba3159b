"""A run's steps and activities, as lines of text."""

from adapter.engines.connectors.ag_ui.dialects import pydantic_ai
from adapter.engines.connectors.ag_ui.shapes import Sent
from adapter.model.events import as_text


def progress_text(sent: Sent) -> str:
    """Words for a step or an activity. A patch is told by what it sets, or they would grow and grow."""
    if sent.type == "STEP_STARTED":
        return as_text(sent.step_name or "")
    kind = as_text(sent.activity_type or "activity")
    if kind.startswith(pydantic_ai.OWN_ACTIVITIES):
        return ""
    content = sent.content
    if sent.type == "ACTIVITY_DELTA":
        content = {
            as_text(change.get("path", "")).removeprefix("/"): change["value"]
            for change in (sent.patch if isinstance(sent.patch, list) else ())
            if isinstance(change, dict) and change.get("op") in ("add", "replace") and "value" in change
        }
    return f"{kind}: {as_text(content)}" if content else ""
