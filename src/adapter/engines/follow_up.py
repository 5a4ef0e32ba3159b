"""For engines whose resume call has no room for a message: resume first, then send it in a second run."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Callable

import msgspec

from adapter.engines.errors import EngineError
from adapter.engines.prompt_fallback import history_text
from adapter.model.events import Break, Event, Pause
from adapter.model.turn import Answer, Turn

Run = Callable[[Turn], AsyncGenerator[Event, None]]


async def resume_and_follow_up(
    turn: Turn, run: Run, takes_text: Callable[[Answer], bool]
) -> AsyncGenerator[Event, None]:
    """`run` yields no `Done`, and the tokens of its pauses are objects.

    If the engine pauses again at once, the words wait in the new pauses until those are answered.
    """
    words = _unsaid(turn, takes_text)
    paused = False
    async with contextlib.aclosing(run(turn)) as events:
        async for event in events:
            if isinstance(event, Pause):
                paused = True
                event = _holding(event, words, turn)
            yield event
    if not paused and (words or turn.attachments or turn.history):
        yield Break()
        async with contextlib.aclosing(run(dataclasses.replace(turn, prompt=words, answers=()))) as events:
            async for event in events:
                yield event


def _unsaid(turn: Turn, takes_text: Callable[[Answer], bool]) -> str:
    taken = {answer.text for answer in turn.answers if takes_text(answer)}
    waiting = [answer.pause.token.get("unsaid") for answer in turn.answers]
    # The prompt is a plain-text answer with whatever the fallback put before it.
    fresh = [
        turn.prompt if answer.approve is None else answer.text
        for answer in turn.answers
        if answer.text and answer.text not in taken
    ]
    return "\n\n".join(dict.fromkeys(filter(None, waiting + fresh)))


def _holding(pause: Pause, words: str, turn: Turn) -> Pause:
    if turn.attachments or any(message.attachments for message in turn.history):
        raise EngineError("the engine paused again before it could be sent the files of this turn")
    if turn.history:
        words = f"{history_text(turn.history)}\n\n{words}"
    return msgspec.structs.replace(pause, token={**pause.token, "unsaid": words}) if words else pause
