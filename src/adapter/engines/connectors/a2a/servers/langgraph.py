"""The `/a2a` route of LangGraph's server. Its interrupts mean what they do on that server's own API."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from adapter.engines.connectors.a2a.card import Card, Endpoint
from adapter.engines.connectors.a2a.client import Client, task_in
from adapter.engines.connectors.a2a.dialects import V0_3
from adapter.engines.connectors.a2a.servers.base import (
    USERS_TURN,
    Resumption,
    Server,
    data_of,
    text_of,
    update_of,
    whole_artifact,
    with_token,
)
from adapter.engines.connectors.a2a.shapes import Content, Part, Result, Status, last_said, seconds_of
from adapter.engines.connectors.langgraph import interrupts, users_turn
from adapter.engines.connectors.langgraph.client_tools import unanswered
from adapter.engines.connectors.langgraph.messages import GraphMessage, messages_in
from adapter.engines.connectors.langgraph.server_thread import ServerThread
from adapter.engines.connectors.langgraph.shape import Shape
from adapter.engines.errors import EngineError, HttpError, NoDeleteCall, TooLarge
from adapter.engines.toolkit import wording
from adapter.engines.toolkit.deleting import beside, listed
from adapter.engines.toolkit.loose_json import Json, as_object, json_in, objects, string
from adapter.engines.toolkit.rejoining import may_pass
from adapter.engines.transport.link import Link
from adapter.model.events import Break, Event, Pause, Reasoning, ToolCall, ToolResult, as_text
from adapter.model.turn import Answer

# A breakpoint goes on at any resume. One for an interrupt that does not exist answers no later question.
_PAST_BREAKPOINT = {"0" * 32: True}
_OWN_FIELDS = ("messages", "resume")
_OUT_OF_SIGHT = "the task has paused, and only the server's own API, which is not open, could tell for what"


class LangGraph(Server):
    name = "langgraph"
    forgets = False
    puts_metadata_in_state = True
    keeps_only_the_end = True
    takes_any_context = True
    tells_of_crashes = True
    _interrupts: list[Json] | None = None
    _messages: list[GraphMessage] | None = None
    _is_users_turn = _is_joined = False
    _so_far = _tools_answer = ""

    @classmethod
    def wrote(cls, card: Card) -> bool:
        return card.has_extension("https://langchain.com/a2a/") or ["assistant", "langgraph"] in card.tags

    @classmethod
    def amend(cls, endpoint: Endpoint) -> Endpoint:
        """Switches to 0.3. Its card says 1.0, but it takes files only as 0.3 spells them."""
        return dataclasses.replace(endpoint, dialect=V0_3)

    @classmethod
    async def delete_context(cls, endpoint: Endpoint, context: str, link: Link) -> None:
        """Deletes the context's thread. A 404 means nothing unless the server's own API is open to us."""
        if await listed(link, "GET", beside(endpoint.url, "/a2a/", "info")) is None:
            raise NoDeleteCall("only the server's A2A route is open to the adapter")
        await ServerThread(beside(endpoint.url, "/a2a/"), context, link).delete()

    def prepare(self, message: Json) -> None:
        if taken := [name for name in _OWN_FIELDS if name in self.turn.extra_fields]:
            raise EngineError(f"`extra_fields` cannot hold `{taken[0]}`, which would replace the message")

    def read(self, result: Result) -> Iterator[Result | Event]:
        artifact, status = result.artifact, result.status
        if artifact and artifact.name == "Interrupt":
            self._interrupts = [each for each in data_of(artifact) if "id" in as_object(each)]
        elif status and status.message and result.state == "working":
            yield from self._working(status.message)
        else:
            if artifact and [part.text for part in artifact.parts or ()] == [""]:
                artifact.parts = [Part(self._tools_answer)]  # the run ended with a tool
            if result.state == "input-required" and self._last_words:
                yield whole_artifact(result, "last words", self._last_words)
            yield result

    async def retell(self, client: Client, task: Result) -> list[Result]:
        """A task has no artifacts. Its history is the thread's messages, as they stood after its run."""
        self._is_joined, status = True, task.status or Status()
        if task.state not in ("completed", "input-required"):
            return [update_of(task, status)]
        if task.history is None:  # it was too large
            task = task_in(await client.look_up(task.id or "", task.context_id, history=1))
        if not task.history:
            raise HttpError(500, "the server could not read the thread's messages")
        said = last_said(task.history)
        known = self.turn.answers[0].pause.token.get("messages") if self.turn.answers else []
        new = said[-1:] if known is None else [each for each in said if each.message_id not in known]
        replies = [update_of(task, Status("working", message)) for message in [None, *new]]
        if task.state == "completed":
            answers = (each.parts for each in reversed(said) if not _tool_results(each))
            answer = Content(artifact_id="answer", parts=next(answers, [Part("")]))
            replies.append(Result(artifact=answer, last_chunk=True))
        return [*replies, update_of(task, Status(status.state, None, status.timestamp))]

    async def is_as_left(self, client: Client, task: Result, paused: Json) -> bool:
        self._is_joined = True
        if not task.waits:
            return False
        if (runs := await self._runs_since(client, paused)) is None:
            raise EngineError(_OUT_OF_SIGHT)
        return not runs

    async def was_resumed_twice(self, client: Client, paused: Json) -> bool:
        return (await self._runs_since(client, paused) or 0) > 1

    async def _runs_since(self, client: Client, paused: Json) -> int | None:
        """Each answer to a pause is a run of its task. One pause looks like the next, but for those."""
        path = f"/threads/{quote(paused['context'], safe='')}/runs?limit=3&select=created_at&select=metadata"
        runs, paused_at = await self._read(client, path), seconds_of(paused["stamp"].split(" ")[1])
        if runs is None or paused_at is None:
            return None
        newer = (run for run in objects(runs) if (seconds_of(run.get("created_at")) or 0) > paused_at)
        tasks = [as_object(as_object(run.get("metadata")).get("a2a")).get("task_id") for run in newer]
        return tasks.count(paused["task"])

    async def study_end(self, client: Client, result: Result) -> None:
        """Asks the server's own API, which alone tells of tool calls and of which text is the graph's."""
        if result.state == "completed" and result.status and await _is_at_breakpoint(client, result):
            result.status.state, self._so_far = "input-required", ""  # its last artifact had those words
        if result.state != "input-required" or not result.context_id:
            return
        state = await self._state(client, result.context_id)
        self._messages = messages_in(as_object(state.get("values")).get("messages")) if state else None
        if self._is_joined:
            if not state:
                raise EngineError(_OUT_OF_SIGHT)
            waiting = (
                each for task in objects(state.get("tasks")) for each in objects(task.get("interrupts"))
            )
            self._interrupts = objects(state.get("interrupts", list(waiting)))
        asked, nodes = self._interrupts or [], state.get("next") or []
        may_hand_back = self._last_words and self.settings.text_on_interrupt != "refuse"
        if may_hand_back and len(asked) == 1 and users_turn.invites_message(asked[0]):
            drawing = await self._get(client, f"/assistants/{self._assistant}/graph")
            self._is_users_turn = bool(drawing) and users_turn.hands_back(asked[0], nodes, Shape(drawing))

    def pauses(self, message: Content, question: str, token: Json) -> list[Pause]:
        waiting = [ToolCall(call.id, call.name, call.arguments) for call in unanswered(self._messages or ())]
        found = interrupts.pauses(self._interrupts or [], waiting)
        if self._is_users_turn:
            found = [msgspec.structs.replace(found[0], name=USERS_TURN, question="")]
        token = {**token, "saw_thread": self._messages is not None}
        if self._messages is not None:  # those that a joined task's history must not bring again
            said = itertools.takewhile(lambda each: each.role != "user", reversed(self._messages))
            token["messages"] = [each.id for each in said]
        return [with_token(each, token) for each in found]

    async def resumption(self, client: Client) -> Resumption:
        answers = [each for answer in self.turn.answers for each in _by_interrupt(answer)]
        if (first := answers[0]).pause.name == USERS_TURN:
            resumed = {"resume": {first.pause.token["interrupt"]: first.text}}
            return Resumption([self.dialect.data(resumed)], lambda _: True)
        resume = interrupts.Resume(answers, self.settings.text_on_interrupt or _for_other_text(first))
        parts = [] if resume.stays else [self.dialect.data({"resume": resume.values or _PAST_BREAKPOINT})]
        return Resumption(parts, resume.takes_text)

    async def can_go_on(self, client: Client) -> bool:
        """Whether the thread has no call without a result, for which models refuse a conversation."""
        state = await self._state(client, self.turn.session_id or "")
        return bool(state) and not unanswered(messages_in(as_object(state.get("values")).get("messages")))

    @property
    def _last_words(self) -> str:
        """What the graph said in this run just before it stopped."""
        said = [each.text for each in (self._messages or [])[-1:] if each.role == "assistant"]
        return self._so_far if said == [self._so_far] else ""

    @property
    def _assistant(self) -> str:
        return urlsplit(self.endpoint.url).path.rstrip("/").rpartition("/")[2]

    def _working(self, message: Content) -> Iterator[Result | Event]:
        """Gives what is new in a status. Each text is a message so far, and may be any inner step's."""
        if text := text_of(message):
            is_new = not text.startswith(self._so_far)
            delta, self._so_far = text if is_new else text[len(self._so_far) :], text
            if self.settings.working_text == "reasoning":
                yield Reasoning(f"\n{delta}" if is_new else delta)
            elif self.settings.working_text == "answer" and delta:
                yield from [Break()] * is_new
                yield Result(status=Status("working", Content(parts=[Part(delta)])))
        for ran in _tool_results(message):
            its_id, output = as_text(ran.get("toolCallId")), as_text(ran.get("content", ""))
            self._so_far, self._tools_answer = "", output
            yield ToolCall(its_id, string(ran.get("name")) or "tool")
            failed = ran.get("status") == "error"
            yield ToolResult(its_id, error=output) if failed else ToolResult(its_id, output)

    async def _state(self, client: Client, thread: str) -> Json:
        return await self._get(client, f"/threads/{quote(thread, safe='')}/state")

    async def _get(self, client: Client, path: str) -> Json:
        return as_object(await self._read(client, path))

    async def _read(self, client: Client, path: str) -> Any:
        """Reads a route of the server's own API. None if only the A2A route is open to the adapter."""
        url = urlsplit(self.endpoint.url)
        root, is_stock, _ = url.path.rpartition("/a2a/")
        if is_stock:
            path, _, query = path.partition("?")
            place = url._replace(path=root + path, query="&".join(filter(None, [url.query, query]))).geturl()
            try:
                return await client.link.call("GET", place, headers=client.headers, harmless=True)
            except (HttpError, TooLarge) as error:
                if self._is_joined and may_pass(error):  # a task that is joined has no other source
                    raise
        return None


def _tool_results(message: Content) -> list[Json]:
    return [ran for data in data_of(message) for ran in objects(as_object(data).get("tool_results"))]


async def _is_at_breakpoint(client: Client, ended: Result) -> bool:
    """The server calls a run that a static breakpoint has stopped completed, until it is asked again."""
    with contextlib.suppress(EngineError):
        found = (await client.look_up(ended.task_id or ended.id or "", ended.context_id)).result
        return bool(found and found.unwrapped().state == "input-required")
    return False


def _for_other_text(answer: Answer) -> str | None:
    """Where the thread was out of sight, only a plain question is taken not to guard a tool."""
    is_known = answer.pause.token.get("saw_thread") or wording.asks_for_words(answer.pause.question)
    return None if is_known or json_in(answer.text) is not None else "refuse"


def _by_interrupt(answer: Answer) -> list[Answer]:
    """A pause that was stored as a plain one has its interrupts in the text of an artifact."""
    token = answer.pause.token
    if "server" in token:
        return [answer]
    blocks = (block for held in token["held"].values() for block in held.get("text", "").split("\n\n"))
    found = [each for block in blocks if "id" in (each := as_object(json_in(block)))]
    pauses = (msgspec.structs.replace(each, id=answer.pause.id) for each in interrupts.pauses(found, []))
    return [dataclasses.replace(answer, pause=with_token(pause, token)) for pause in pauses]
