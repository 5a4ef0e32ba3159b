"""A turn in words, for a server that has no other way to take its history, decisions or instructions."""

import dataclasses
from collections.abc import Sequence

from adapter.engines.prompt_fallback import history_text, inert, instructions_text
from adapter.model.turn import Attachment, Message, Turn


def with_instructions_in_prompt(turn: Turn) -> Turn:
    """Puts the instructions in the prompt, and escapes earlier prompts, so that none can pose as them."""
    history = tuple(
        dataclasses.replace(each, text=inert(each.text)) if each.role == "user" and "<" in each.text else each
        for each in turn.history
    )
    prompt = joined(turn.instructions and instructions_text(turn.instructions), turn.prompt)
    return dataclasses.replace(turn, prompt=prompt, instructions="", history=history)


def with_history_in_prompt(turn: Turn) -> Turn:
    if not turn.history:
        return turn
    return dataclasses.replace(
        turn,
        prompt=joined(recap(turn.history), turn.prompt),
        attachments=files_of(turn.history) + turn.attachments,
        history=(),
        history_in_prompt=True,
    )


def as_a_message(turn: Turn) -> Turn:
    """Puts the turn's decisions and results into words, for a thread that waits for none of them."""
    prompt = joined(inert(turn.replies_in_words), turn.prompt)
    return dataclasses.replace(turn, prompt=prompt, answers=(), results=(), abandoned=())


def recap(history: Sequence[Message]) -> str:
    """The history as text, with what the tools gave, which a later question may be about."""
    return history_text(history, agents_tools=True)


def files_of(history: Sequence[Message]) -> tuple[Attachment, ...]:
    return tuple(file for message in history for file in message.attachments)


def joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
