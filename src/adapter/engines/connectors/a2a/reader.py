"""Turns what an agent sends about one task into plain events."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from adapter.engines.connectors.a2a import parts
from adapter.engines.connectors.a2a.artifacts import CLOSING, WORKING, Artifacts
from adapter.engines.connectors.a2a.belongings import Belongings
from adapter.engines.connectors.a2a.card import Endpoint
from adapter.engines.connectors.a2a.servers import adk
from adapter.engines.connectors.a2a.servers.base import USERS_TURN, Server
from adapter.engines.connectors.a2a.settings import A2ASettings
from adapter.engines.connectors.a2a.shapes import Content, Part, Result, Status, last_said
from adapter.engines.connectors.a2a.working import WorkingWords
from adapter.engines.toolkit import wording
from adapter.engines.toolkit.loose_json import Json
from adapter.model.events import CutOff, Done, Event, Failure, Pause, Progress, Reasoning, as_text

MOST_IN_LINES = 32
"""A bookmark must stay small."""


class A2AReader:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: A2ASettings,
        sent: str,
        paused: Json | None,
        limit: int,
        lines: dict[str, int],
    ) -> None:
        """`sent` is the id of this turn's message, and `paused` the token of the pause that it resumes."""
        self.task_id: str | None = paused["task"] if paused else None
        self.context_id: str | None = paused["context"] if paused else None
        self._dialect = endpoint.dialect
        self._sent = sent
        self._resumed = bool(paused)
        # A resumed stream can open with the task as it was left, which is no new pause.
        self._old_stamp = paused["stamp"] if paused and endpoint.streams else None
        self._working_text = settings.working_text
        earlier = paused["held"] if paused else {}
        self._artifacts = Artifacts(sent, earlier)
        self._belongings = Belongings(settings, self._dialect, (paused or {}).get("given", {}))
        self._working_words = WorkingWords(limit)
        self._working_files = Belongings(settings, self._dialect, {})
        self._adk = adk.Marks(self._dialect)
        self._thoughts = {source: [kinds.get("thought", "")] for source, kinds in earlier.items()}
        self._seen: Counter[int] = Counter()
        self._seen_in_task: Counter[int] = Counter()
        self.lines = lines
        """As in `Place`. A whole task does not show which parts came at once."""

    def read(self, result: Result, server: Server) -> Iterator[Event]:
        self.task_id = result.task_id or result.id or self.task_id
        self.context_id = result.context_id or self.context_id
        for each in server.read(result):
            if isinstance(each, Result):
                yield from self._read(each, server)
            else:
                yield each

    def _read(self, result: Result, server: Server) -> Iterator[Event]:
        self._artifacts.step = adk.author(result)
        if result.artifact:
            yield from self._update(result.artifact, result)
        elif result.status and result.id:
            yield from self._task(result.status, result, server)
        elif result.status:
            yield from self._status(result.status, result.metadata or {}, server, again=False)
        elif result.parts is not None and not result.from_user:
            yield from self._close(result, {})

    def _update(self, artifact: Content, update: Result) -> Iterator[Event]:
        its_id, pieces = artifact.artifact_id or "", parts.pieces(artifact, self._dialect)
        about = update.metadata or {}
        yield from self._think(its_id, artifact, append=bool(update.append))
        if update.append:
            self._belongings.append(its_id, artifact)
            yield from self._artifacts.append(its_id, pieces)
        else:
            self._belongings.write(its_id, artifact)
            as_lines = not adk.wrote(artifact, about)
            count = len(pieces) if as_lines and len(pieces) > 1 else 0
            if its_id in self.lines or (count and len(self.lines) < MOST_IN_LINES):
                self.lines = {**self.lines, its_id: count}
            yield from self._artifacts.write(its_id, pieces, as_lines=as_lines)
        if update.last_chunk:
            yield from self._artifacts.end(its_id)
        yield from self._adk.events(artifact, about)

    def _task(self, status: Status, task: Result, server: Server) -> Iterator[Event]:
        """All of the task so far, much of which may have come before."""
        self._seen_in_task.clear()
        for message in self._said_in_this_turn(task.history or []):
            yield from self._working(message, {}, again=True)
        for artifact in task.artifacts or ():
            its_id = artifact.artifact_id or ""
            yield from self._think(its_id, artifact, append=False)
            self._belongings.replace(its_id, artifact)
            pieces = parts.pieces(artifact, self._dialect)
            if its_id not in self._artifacts and (count := self.lines.get(its_id)):
                yield from self._artifacts.write(its_id, pieces[:count], as_lines=True)
            yield from self._artifacts.replace(its_id, pieces)
            yield from self._adk.events(artifact, {})
        if status.stamp != self._old_stamp:
            if status.message and status.message in (task.history or [])[-1:]:  # some servers keep it in both
                self._seen_in_task.clear()
            yield from self._status(status, {}, server, again=True)

    def _status(self, status: Status, about: Json, server: Server, *, again: bool) -> Iterator[Event]:
        state = status.plain_state
        message = status.message if status.message and not status.message.from_user else Content()
        if state == "completed":
            if self._artifacts.any_words:  # then its text is a remark, or the answer over again
                message.parts = [part for part in message.parts or () if part.text is None]
            yield from self._close(message, about)
        elif state == "failed" and (reason := adk.cut_off(message)):
            yield from self._close(Content(), about, reason)
        elif state in ("failed", "rejected", "canceled"):
            yield from self._adk.events(message, about)
            yield Failure(": ".join(filter(None, [f"the task is {state}", parts.words(message)])))
        elif state in ("input-required", "auth-required"):
            yield from self._wait(status, message, about, server)
        else:
            yield from self._working(message, about, again=again)

    def _close(self, message: Content, about: Json, reason: CutOff | None = None) -> Iterator[Event]:
        yield from self._conclude(message, about)
        yield Done(reason)

    def _conclude(self, message: Content, about: Json) -> Iterator[Event]:
        yield from self._artifacts.end_all()
        yield from self._think(CLOSING, message, append=False)
        yield from self._adk.events(message, about)
        pieces = parts.pieces(message, self._dialect)
        self._belongings.write(CLOSING, message)
        files = self._belongings.files()
        if self._adk.tools_answer:
            pieces = [parts.Piece(self._adk.tools_answer)]
        elif not (pieces or self._artifacts.any_shown or files):
            pieces = [parts.Piece(text)] if (text := self._working_words.answer()) else []
            files = self._working_files.files()
        yield from self._artifacts.write(CLOSING, pieces, as_lines=True)
        yield from self._artifacts.end(CLOSING)
        yield from files
        yield from self._belongings.result()

    def _wait(self, status: Status, message: Content, about: Json, server: Server) -> Iterator[Event]:
        """A task that only waits for the user's next message has given an answer like any other."""
        self._belongings.write(CLOSING, message)
        words = parts.words(message)
        question = "" if self._artifacts.repeats(words) else words
        token = self._token(status, server)
        pauses = server.pauses(message, question, token) or [self._pause(status, message, question, token)]
        if [pause.name for pause in pauses] == [USERS_TURN]:
            files = [part for part in message.parts or () if part.any_file]
            yield from self._conclude(Content(parts=[Part(pauses[0].question), *files]), about)
            yield pauses[0]
        else:
            yield from self._artifacts.end_all()
            yield from self._adk.events(message, about)
            yield from self._belongings.files()
            for pause in pauses:  # beside another, a question is answered as they are
                yield msgspec.structs.replace(pause, name="question") if pause.name == USERS_TURN else pause
        yield Done()

    def _token(self, status: Status, server: Server) -> Json:
        held = self._artifacts.held()
        for source, thoughts in self._thoughts.items():
            if source != WORKING and (thought := "".join(thoughts)):
                held.setdefault(source, {})["thought"] = thought
        place = {"task": self.task_id, "context": self.context_id, "stamp": status.stamp}
        return {**place, "server": server.name, "held": held, "given": self._belongings.marks()}

    def _pause(self, status: Status, message: Content, question: str, token: Json) -> Pause:
        arguments: Json = {"question": parts.words(message)}
        said = message.parts or []
        if data := [part.data for part in said if part.data is not None and not adk.is_step(part)]:
            arguments["data"] = self._dialect.incoming(data)
        name = status.plain_state.replace("-", "_")
        asked = arguments["question"] or self._artifacts.newest_text or self._working_words.answer()
        if name == "input_required" and asked and not (data or wording.asks_for_approval(asked)):
            return Pause(self.task_id or name, USERS_TURN, question=question, token=token)
        return Pause(self.task_id or name, name, as_text(arguments), question, token=token)

    def _working(self, message: Content, about: Json, *, again: bool) -> Iterator[Event]:
        """Reads a `working` status. `again` says that a poll may have brought its message before."""
        words = parts.words(message)
        mark = hash((message.message_id, words))
        if again:  # the pieces of a text can share an id, and two of them their words
            self._seen_in_task[mark] += 1
        if (again and self._seen_in_task[mark] <= self._seen[mark]) or adk.is_error(message):
            return
        self._seen[mark] += 1
        yield from self._think(WORKING, message, append=True)
        pieces = parts.pieces(message, self._dialect)
        source = f"{WORKING} {message.message_id}"
        if self._working_text == "answer":
            self._belongings.replace(source, message)
            yield from self._artifacts.append(WORKING, pieces)
        elif message.parts:
            self._working_files.replace(source, message)
            if pieces:
                self._working_words.add(parts.joined(pieces, as_lines=True), message.message_id)
            if words and self._working_text == "reasoning":
                yield Reasoning(words + "\n")
            elif words and not adk.wrote(message, about):  # ADK's are the pieces of a model's reply
                yield Progress(words)
        yield from self._adk.events(message, about)

    def _think(self, source: str, content: Content, *, append: bool) -> Iterator[Event]:
        if not (thought := parts.thought(content)):
            return
        known = self._thoughts.setdefault(source, [])
        if not append:
            before, known[:] = "".join(known), [thought]
            repeated = "".join(self._thoughts.get(WORKING, ())).endswith(thought)
            thought = "" if repeated else thought.removeprefix(before)
        else:
            known.append(thought)
        if thought:
            yield Reasoning(thought)

    def _said_in_this_turn(self, history: list[Content]) -> list[Content]:
        """An agent need not put the message that began a task into its history."""
        if self._resumed and all(message.message_id != self._sent for message in history):
            return []
        return last_said(history)
