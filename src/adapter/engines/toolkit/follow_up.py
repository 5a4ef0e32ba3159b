"""For engines whose resume call has no room for a message: resume first, then send it in a second run."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Callable

import msgspec

from adapter.engines.errors import EngineError
from adapter.engines.prompt_fallback import history_text
from adapter.model.events import Break, Event, FunctionCall, Pause
from adapter.model.turn import Answer, Turn

Run = Callable[[Turn], AsyncGenerator[Event, None]]


async def resume_and_follow_up(
    turn: Turn, run: Run, takes_text: Callable[[Answer], bool]
) -> AsyncGenerator[Event, None]:
    """Runs both. `run` yields no `Done`, and the tokens of its pauses and calls are objects, if any.

    If the engine stops at one of those again, the words wait in it until it is answered.
    """
    words = _unsaid(turn, takes_text)
    paused = False
    async with contextlib.aclosing(run(turn)) as events:
        async for event in events:
            if isinstance(event, Pause | FunctionCall):
                paused = True
                event = _holding(event, words, turn)
            yield event
    if not paused and (words or turn.attachments or turn.history):
        yield Break()
        rest = dataclasses.replace(turn, prompt=words, answers=(), results=(), abandoned=())
        async with contextlib.aclosing(run(rest)) as events:
            async for event in events:
                yield event


def waiting_words(turn: Turn) -> list[str]:
    """What earlier turns could not yet say."""
    pauses, calls = (each.pause for each in turn.answers), (each.call for each in turn.results)
    stops: list[Pause | FunctionCall] = [*pauses, *calls, *turn.abandoned]
    return list(dict.fromkeys(words for stop in stops if (words := (stop.token or {}).get("unsaid"))))


def _unsaid(turn: Turn, takes_text: Callable[[Answer], bool]) -> str:
    taken = {answer.text for answer in turn.answers if takes_text(answer)}
    # The prompt is a typed answer with whatever the fallback put before it.
    fresh = [
        turn.prompt if answer.typed else answer.text
        for answer in turn.answers
        if answer.further_words and answer.text not in taken
    ]
    if turn.history_in_prompt or (turn.results and not any(answer.typed for answer in turn.answers)):
        fresh.insert(0, turn.prompt)
    return "\n\n".join(dict.fromkeys(filter(None, waiting_words(turn) + fresh)))


def _holding(pause: Pause | FunctionCall, words: str, turn: Turn) -> Event:
    if turn.attachments or any(message.attachments for message in turn.history):
        raise EngineError("the engine paused again before it could be sent the files of this turn")
    if turn.history:
        words = f"{history_text(turn.history)}\n\n{words}"
    token = pause.token or {}
    return msgspec.structs.replace(pause, token={**token, "unsaid": words}) if words else pause
