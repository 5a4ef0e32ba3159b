"""The probe's short conversation with an engine. It needs no store and no server."""

import asyncio
import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from adapter.engines.agent import Agent
from adapter.engines.base import OwnedSession
from adapter.engines.errors import EngineError, EngineTimeout
from adapter.engines.link import Link
from adapter.model import events
from adapter.model.events import Event
from adapter.model.trace import Trace
from adapter.model.turn import Answer, Attachment, Message, Turn

KEY_NAME = "probe"
PROMPTS = ("My name is Ada. Please say hello.", "What is my name?", "Count from 1 to 200, a number a line.")
CANCELLED_TURN = 2
_OUTPUT = (events.Text, events.Reasoning, events.ToolCall)


@dataclass(slots=True)
class Exchange:
    """One turn and what came of it."""

    prompt: str
    session_sent: str | None
    trace: Trace = field(default_factory=Trace)
    error: EngineError | None = None
    cancel_from: int | None = None
    """Where in the trace the adapter hung up and told the engine to stop, if it did."""
    cancel_error: EngineError | None = None

    def steps(self, kind: str) -> list[Any]:
        return [detail for each, detail in self.trace.steps if each == kind]

    def events(self, kind: type[Event]) -> list[Any]:
        return [event for event in self.steps("event") if isinstance(event, kind)]

    @property
    def text(self) -> str:
        return "".join(event.delta for event in self.events(events.Text))

    @property
    def failure(self) -> str | None:
        reported = [f"the engine reported: {event.message}" for event in self.events(events.Failure)]
        return str(self.error) if self.error else next(iter(reported), None)


class Conversation:
    def __init__(
        self, agent: Agent, vars: dict[str, Any], extra_fields: dict[str, Any], seconds: float
    ) -> None:
        self._agent = agent
        self._vars = agent.settings.vars | vars
        self._extra_fields = extra_fields
        self._seconds = seconds
        self._thread_id = str(uuid.uuid4())
        self._session_id: str | None = None
        self._memo: Any = None
        self._unseen: list[Message] = []
        self._pauses: list[events.Pause] = []

    async def say(self, prompt: str, files: Sequence[Attachment] = (), *, cancel: bool = False) -> Exchange:
        """With `cancel`, the turn is stopped at the engine's first output."""
        exchange = Exchange(prompt, self._session_id)
        turn = self._agent.carrier.prepare(self._turn(prompt, files))
        link = Link(self._agent.upstream, trace=exchange.trace)
        try:
            async with asyncio.timeout(self._seconds):
                ended = await self._read(turn, link, exchange.trace, cancel)
        except TimeoutError:
            ended, exchange.error = False, EngineTimeout(f"the turn did not end within {self._seconds:g} s")
        except EngineError as error:
            ended, exchange.error = False, error
        if not ended and link.reached:
            await self._cancel(turn, link, exchange)
        self._remember(exchange, turn, files)
        return exchange

    async def close(self) -> None:
        """Leaves no session behind in an engine that can delete one."""
        if self._session_id:
            with contextlib.suppress(EngineError, TimeoutError):
                async with asyncio.timeout(self._seconds):
                    session = OwnedSession(self._session_id, KEY_NAME, None)
                    await self._agent.engine.delete_session(session, Link(self._agent.upstream))
        await self._agent.upstream.close()

    def _turn(self, prompt: str, files: Sequence[Attachment]) -> Turn:
        return Turn(
            response_id=f"resp_{uuid.uuid4()}",
            thread_id=self._thread_id,
            key=KEY_NAME,
            user=None,
            model=self._agent.name,
            prompt=prompt,
            attachments=tuple(files),
            instructions=self._agent.settings.instructions,
            vars=self._vars,
            extra_fields=self._extra_fields,
            session_id=self._session_id,
            history=tuple(self._unseen),
            memo=self._memo,
            answers=tuple(Answer(pause, None, prompt) for pause in self._pauses),
        )

    async def _read(self, turn: Turn, link: Link, trace: Trace, cancel: bool) -> bool:
        """Whether the engine ended the turn itself."""
        async with contextlib.aclosing(self._agent.engine.run(turn, link)) as run:
            async for event in run:
                trace.note("event", event)
                if isinstance(event, events.Session):
                    turn.session_id = event.id
                elif isinstance(event, events.Done | events.Failure):
                    return True
                elif cancel and isinstance(event, _OUTPUT):
                    # As a cancelled task does. Merely closing `run` would keep its connection for reuse.
                    with contextlib.suppress(asyncio.CancelledError, StopAsyncIteration):
                        await run.athrow(asyncio.CancelledError())
                    return False
        raise EngineError("the reply ended before the engine said that the turn was done")

    async def _cancel(self, turn: Turn, link: Link, exchange: Exchange) -> None:
        exchange.cancel_from = len(exchange.trace.steps)
        try:
            async with asyncio.timeout(self._seconds):
                await self._agent.engine.cancel(turn, link)
        except TimeoutError:
            exchange.cancel_error = EngineTimeout(f"no reply within {self._seconds:g} s")
        except EngineError as error:
            exchange.cancel_error = error

    def _remember(self, exchange: Exchange, turn: Turn, files: Sequence[Attachment]) -> None:
        self._session_id = turn.session_id
        self._pauses = exchange.events(events.Pause)
        for memo in exchange.events(events.Memo):
            self._memo = memo.value
        if self._session_id:
            self._unseen.clear()
        else:
            self._unseen += (
                Message(f"msg_{uuid.uuid4().hex}", "user", exchange.prompt, tuple(files)),
                Message(f"msg_{uuid.uuid4().hex}", "assistant", exchange.text),
            )
