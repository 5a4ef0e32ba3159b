"""A turn as the parameters of a message."""

from adapter.engines.connectors.a2a.card import Endpoint
from adapter.engines.connectors.a2a.dialects import Dialect
from adapter.engines.connectors.a2a.servers.base import USER_KEY
from adapter.engines.toolkit.loose_json import Json
from adapter.model.turn import Turn


def params_of(
    turn: Turn, endpoint: Endpoint, message_id: str, paused: Json | None, parts: list[Json]
) -> Json:
    dialect = endpoint.dialect
    # The protocol has two maps, and each agent reads the one it likes.
    metadata = dialect.outgoing({**turn.vars, USER_KEY: turn.engine_user})
    message = {"messageId": message_id, **dialect.from_user, "parts": parts, "metadata": metadata}
    if paused:
        message["taskId"] = paused["task"]
    if context_id := paused["context"] if paused else turn.session_id:
        message["contextId"] = context_id
    configuration = {} if endpoint.streams else dict(dialect.waiting if paused else dialect.hasty)
    if turn.attachments:
        configuration["historyLength"] = 0  # or the files come back in the first event
    return {"message": message, "metadata": metadata, "configuration": configuration}


def plain_parts(turn: Turn, dialect: Dialect) -> list[Json]:
    parts = [dialect.text(text)] if (text := _text(turn)) else []
    if turn.extra_fields:
        parts.append(dialect.data(turn.extra_fields))
    return [*parts, *map(dialect.file, turn.attachments)]


def _text(turn: Turn) -> str:
    """The message's text. A decision comes first, with no instructions, which could pass for one."""
    if not turn.answers or (answer := turn.answers[0]).approve is None:
        return turn.prompt
    if turn.history_in_prompt and answer.typed:
        return turn.prompt
    history = turn.prompt if turn.history_in_prompt else ""
    return "\n\n".join(filter(None, [history, "yes" if answer.approve else "no", answer.further_words]))
