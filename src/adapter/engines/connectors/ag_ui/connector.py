"""One turn is one run. Closing the connection is the protocol's only way to stop it."""

import contextlib
import dataclasses
import uuid
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any, Literal

import msgspec

from adapter.config.agent import AgentSettings
from adapter.engines.base import Abilities, Engine
from adapter.engines.connectors.ag_ui import agno, offer, resume
from adapter.engines.connectors.ag_ui.memory import Memory
from adapter.engines.connectors.ag_ui.reader import AgUiReader
from adapter.engines.connectors.ag_ui.shapes import SENT
from adapter.engines.connectors.ag_ui.transcript import messages
from adapter.engines.errors import EngineError
from adapter.engines.toolkit.follow_up import resume_and_follow_up
from adapter.engines.transport.link import Link, decode
from adapter.model.events import Done, Event, Memo, Session
from adapter.model.turn import Turn

USER_KEY = "end_user_id"
_HEADERS = {"accept": "text/event-stream"}


class AgUiSettings(AgentSettings, frozen=True, kw_only=True):
    replay: bool = True
    # The protocol has system messages, but common servers drop them without a word.
    instructions_via: Literal["engine", "prompt", "var"] | None = "prompt"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.replay and self.history_via is None:
            # A server that keeps messages may take only the last, and a fork would start empty.
            msgspec.structs.force_setattr(self, "history_via", "prompt")


class AgUi(Engine[AgUiSettings]):
    Settings = AgUiSettings
    abilities = Abilities(
        instructions=True,
        history=True,
        files=True,
        vars=True,
        extra_fields=True,
        client_tools=True,
        reserved_fields=frozenset({USER_KEY, "command"}),
    )

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        agno.check_session(turn)
        run = partial(self._run, link=link)
        if turn.answers and (token := turn.answers[0].pause.token).get("command"):
            # LangGraph's server holds the paused thread, and reads no messages beside a command.
            turn = dataclasses.replace(turn, session_id=token["thread"], history=())
            events = resume_and_follow_up(turn, run, lambda answer: answer.approve is None)
        else:
            events = run(turn)
        async with contextlib.aclosing(events):
            async for event in events:
                yield event
        yield Done(turn.notes.get("cut_off"))

    async def _run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        memory = Memory.recall(turn.memo, turn.vars)
        request = self._request(turn, memory)
        reader = AgUiReader(self.settings, request, memory, turn.vars, link.upstream.limits.output_bytes)
        async with link.open("POST", self.settings.url, json=request, headers=_HEADERS) as reply:
            if reply.media_type in ("application/json", "text/html"):
                raise EngineError(f"the reply is no event stream: {await reply.excerpt()}")
            if not self.settings.replay:
                yield Session(request["threadId"])
            async for _, data in reply.frames(reply.framing or "sse", only_json=True):
                if data == b"[DONE]":
                    continue
                for event in reader.read(decode(data, SENT)):
                    if isinstance(event, Done):
                        turn.notes["cut_off"] = event.reason
                        return
                    if isinstance(event, Memo):
                        turn.memo = event.value  # for a second run in this turn
                    yield event
        raise EngineError("the stream ended before the run did")

    def _request(self, turn: Turn, memory: Memory) -> dict[str, Any]:
        prompt, props = turn.prompt, {**turn.extra_fields, USER_KEY: turn.engine_user}
        # A replay goes to a new thread, so that a server which does keep messages holds none twice.
        request: dict[str, Any] = {"threadId": turn.session_id or str(uuid.uuid4())}
        if turn.answers:
            first = turn.answers[0]
            request["threadId"] = first.pause.token["thread"]
            if first.pause.token.get("command"):
                props["command"] = {"resume": resume.payload(first)}
                turn, prompt = dataclasses.replace(turn, attachments=()), ""
            else:
                request["resume"] = [resume.entry(answer) for answer in turn.answers]
                prompt = resume.unsaid(prompt, turn.answers)
        replay = self.settings.replay or turn.session_id is None  # a new thread waits for no call
        return request | {
            "runId": str(uuid.uuid4()),
            "protocolVersion": "1.0",
            "messages": messages(turn, prompt, memory.seals, replay=replay, bare=self._bare(turn)),
            "state": memory.state,
            "tools": offer.tools(turn),
            "context": [],
            "forwardedProps": props,
        }

    def _bare(self, turn: Turn) -> bool:
        """Whether the turn brings results and no message. The fallback escapes a user's own closing tag."""
        only_instructions = self.settings.instructions_via == "prompt" and turn.prompt.endswith(
            "</instructions>"
        )
        return bool(turn.results) and not turn.attachments and (not turn.prompt or only_instructions)
