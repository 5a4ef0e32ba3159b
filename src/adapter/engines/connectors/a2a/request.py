"""A turn as the parameters of a message."""

from adapter.engines.connectors.a2a.dialects import Dialect
from adapter.engines.connectors.a2a.servers.base import USER_KEY, Server
from adapter.engines.connectors.a2a.trail import Sending, own_context
from adapter.engines.toolkit.loose_json import Json
from adapter.model.turn import Turn


def new_sending(
    message_id: str, session_id: str | None, server: Server, after: str | None, *, follows_up: bool = False
) -> Sending:
    """A message that begins a task. A new context gets an id of ours where that is known to be taken."""
    if context := session_id or server.carried_context:
        return Sending(message_id, None, context, after if session_id or follows_up else None, follows_up)
    if server.takes_any_context or follows_up:  # each server whose pauses need a second message does
        return Sending(message_id, None, own_context(message_id), "", follows_up)
    return Sending(message_id)


def params_of(turn: Turn, server: Server, sending: Sending, parts: list[Json]) -> Json:
    endpoint, dialect, paused = server.endpoint, server.dialect, sending.paused
    # The protocol has two maps, and each agent reads the one it likes.
    unlabelled = dialect.outgoing({**turn.vars, USER_KEY: turn.engine_user})
    metadata = turn.labels | unlabelled
    of_message = unlabelled if server.puts_metadata_in_state else metadata
    message = {"messageId": sending.id, **dialect.from_user, "parts": parts, "metadata": of_message}
    if paused:
        message["taskId"] = paused["task"]
    if context_id := paused["context"] if paused else sending.context:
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
