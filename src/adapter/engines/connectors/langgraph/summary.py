"""A deep agent keeps all its messages, and a summary that its model sees in place of the older ones."""

from adapter.engines.connectors.langgraph.settings import MESSAGES
from adapter.engines.toolkit.loose_json import Json, as_object, objects

_EVENT = "_summarization_event"
_REASONING = ("thinking", "redacted_thinking", "reasoning_content", "reasoning")
_CLAUDES_HOSTS = ("anthropic", "bedrock", "bedrock_converse")


def has_summary(values: Json) -> bool:
    return bool(values.get(_EVENT))


def is_summarised(values: Json, message_id: str) -> bool:
    """Whether the summary stands for the message. It counts those, so to remove one would hide another."""
    cutoff = as_object(values.get(_EVENT)).get("cutoff_index")
    hidden = objects(values.get(MESSAGES))[:cutoff] if isinstance(cutoff, int) else []
    return any(message.get("id") == message_id for message in hidden)


def with_summary_in_messages(values: Json) -> Json:
    """The state for a fork, whose model sees the same. The agent cannot take its summary back as JSON."""
    event, messages = as_object(values.get(_EVENT)), objects(values.get(MESSAGES))
    summary, cutoff = as_object(event.get("summary_message")), event.get("cutoff_index")
    if not (summary and isinstance(cutoff, int)):
        return values
    made_at = max(cutoff, event.get("created_at_index") or 0)
    summary = summary | {"id": summary.get("id") or "responses-adapter-summary"}
    kept = [summary, *map(_without_bound_reasoning, messages[cutoff:made_at]), *messages[made_at:]]
    return {key: value for key, value in values.items() if key != _EVENT} | {MESSAGES: kept}


def _without_bound_reasoning(message: Json) -> Json:
    """Claude refuses its reasoning once the conversation before that has changed."""
    content, provider = (
        message.get("content"),
        as_object(message.get("response_metadata")).get("model_provider"),
    )
    if provider not in _CLAUDES_HOSTS or not isinstance(content, list):
        return message
    return message | {"content": [each for each in content if as_object(each).get("type") not in _REASONING]}
