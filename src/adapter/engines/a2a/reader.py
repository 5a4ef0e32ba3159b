"""Turns what an agent sends about one task into plain events, showing each piece of text once."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from adapter.engines.a2a import adk
from adapter.engines.a2a.card import Endpoint
from adapter.engines.a2a.dialects import Json
from adapter.engines.a2a.shapes import Content, OldFile, Part, Result, Status
from adapter.model.events import Break, Done, Event, Failure, Pause, Reasoning, Text, as_text

WorkingText = Literal["hidden", "reasoning", "answer"]

# A source is an artifact's id, or one of these.
_WORKING, _CLOSING = "\nworking", "\nclosing"
_TEXT, _THOUGHT, _BLOCK = _KINDS = ("text", "thought", "block")


class A2AReader:
    def __init__(self, endpoint: Endpoint, working_text: WorkingText, sent: str, paused: Json | None) -> None:
        """`sent` is the id of this turn's message, and `paused` the token of the pause that it resumes."""
        self.task_id: str | None = paused["task"] if paused else None
        self.context_id: str | None = paused["context"] if paused else None
        self._dialect = endpoint.dialect
        self._polled = not endpoint.streams
        self._sent = sent
        # A resumed stream can open with the task as it was left, which is no new pause.
        self._old_stamp = paused["stamp"] if paused and endpoint.streams else None
        self._working_text = working_text
        # What each source holds so far, by kind. A resumed task still holds what the last turn showed.
        self._held: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for source, kinds in (paused["held"] if paused else {}).items():
            self._held[source].update({kind: [text] for kind, text in kinds.items()})
        self._written: set[str] = set()
        self._last_source: dict[str, str] = {}
        self._seen: set[Any] = set()

    def read(self, result: Result) -> Iterator[Event]:
        self.task_id = result.task_id or result.id or self.task_id
        self.context_id = result.context_id or self.context_id
        about = result.metadata or {}
        if artifact := result.artifact:
            source = artifact.artifact_id or ""
            if not result.append and source not in self._written:
                self._held.pop(source, None)  # this turn's own answer, even if the last one was the same
            self._written.add(source)
            yield from self._content(source, artifact, about, append=bool(result.append))
        elif status := result.status:
            if self._polled:
                for message in _since(result.history or [], self._sent):
                    yield from self._working(message, {})
            for artifact in result.artifacts or ():
                yield from self._content(artifact.artifact_id or "", artifact, {}, append=False)
            if not (result.id and status.stamp == self._old_stamp):
                yield from self._status(status, {} if result.id else about)
        elif result.parts is not None and not result.from_user:
            yield from self._content(_CLOSING, result, {}, append=False)
            yield Done()

    def _status(self, status: Status, about: Json) -> Iterator[Event]:
        state = status.plain_state
        message = status.message if status.message and not status.message.from_user else Content()
        if state == "completed":
            if _TEXT in self._last_source:  # then its text is a remark, or the answer over again
                message.parts = [part for part in message.parts or () if part.text is None]
            yield from self._content(_CLOSING, message, about, append=False)
            yield Done()
        elif state in ("failed", "rejected", "canceled"):
            yield from self._steps(message, about)
            yield Failure(": ".join(filter(None, [f"the task is {state}", _words(message)])))
        elif state in ("input-required", "auth-required"):
            yield from self._steps(message, about)
            yield from self._pauses(status, message)
            yield Done()
        else:
            yield from self._working(message, about)

    def _pauses(self, status: Status, message: Content) -> list[Pause]:
        held = {
            source: {kind: "".join(texts) for kind, texts in kinds.items()}
            for source, kinds in self._held.items()
            if source != _WORKING
        }
        token = {"task": self.task_id, "context": self.context_id, "stamp": status.stamp, "held": held}
        words, parts = _words(message), message.parts or []
        question = "" if self._repeats(_CLOSING, _TEXT, words) else words
        if waiting := list(adk.pauses(parts, question, token, self._dialect)):
            return waiting
        arguments: Json = {"question": words}
        if data := [part.data for part in parts if part.data is not None and not adk.is_step(part)]:
            arguments["data"] = self._dialect.incoming(data)
        name = status.plain_state.replace("-", "_")
        return [Pause(self.task_id or name, name, as_text(arguments), question, token=token)]

    def _working(self, message: Content, about: Json) -> Iterator[Event]:
        if self._polled:  # each poll brings every message again
            if (mark := (message.message_id, _words(message))) in self._seen:
                return
            self._seen.add(mark)
        if self._working_text != "answer":
            if self._working_text == "reasoning" and (progress := _words(message)):
                yield Reasoning(progress + "\n")
            message.parts = [
                part for part in message.parts or () if adk.is_thought(part) or adk.is_step(part)
            ]
        yield from self._content(_WORKING, message, about, append=True)

    def _steps(self, message: Content, about: Json) -> Iterator[Event]:
        steps = [part for part in message.parts or () if adk.is_step(part)]
        return self._content(_CLOSING, Content(parts=steps, metadata=message.metadata), about, append=True)

    def _content(self, source: str, content: Content, about: Json, *, append: bool) -> Iterator[Event]:
        about = {**about, **content.metadata} if content.metadata else about
        pieces = [self._piece(part) for part in content.parts or ()]
        known = self._take(source, pieces, append)
        for part, (kind, text) in zip(content.parts or (), pieces, strict=True):
            if adk.is_step(part):
                yield from adk.tool_events(part, about, self._dialect)
            elif text:
                new, known[kind] = text[known[kind] :], max(known[kind] - len(text), 0)
                if new:
                    yield from self._show(source, kind, new)
        if (usage := adk.usage(about)) and (event := about.get("adk_event_id", source)) not in self._seen:
            self._seen.add(event)
            yield usage

    def _take(self, source: str, pieces: list[tuple[str, str]], append: bool) -> dict[str, int]:
        """Notes what the source now holds, and gives for each kind how much of the pieces was shown."""
        known = {}
        for kind in _KINDS:
            if not (text := "".join([piece for its_kind, piece in pieces if its_kind == kind])):
                continue
            held = self._held[source][kind]
            if not held and self._repeats(source, kind, text):
                known[kind] = len(text)
            elif append:
                known[kind] = 0
            else:
                known[kind] = _shared("".join(held), text)
                if held and not known[kind]:  # shown text cannot be taken back, so set the new apart
                    self._last_source.pop(kind, None)
                held.clear()
            held.append(text)
        return known

    def _repeats(self, source: str, kind: str, text: str) -> bool:
        """Whether a new source only gives again, in one piece, what was just streamed."""
        last = self._last_source.get(kind, source)
        if last == source or last not in self._held:
            return False
        before = "".join(self._held[last][kind]).strip()
        return before.endswith(text.strip()) if last == _WORKING else before == text.strip()

    def _show(self, source: str, kind: str, text: str) -> Iterator[Event]:
        moved_on = self._last_source.get(kind) != source
        self._last_source[kind] = source
        self._written.add(source)
        if kind == _THOUGHT:
            yield Reasoning(text)
        elif kind == _BLOCK:
            yield from (Break(), Text(text), Break())
        else:
            if moved_on:
                yield Break()
            yield Text(text)

    def _piece(self, part: Part) -> tuple[str, str]:
        """A part as (kind, text). Data and files are blocks: text on lines of its own."""
        if adk.is_step(part):
            return _BLOCK, ""
        if part.text is not None:
            return _THOUGHT if adk.is_thought(part) else _TEXT, part.text
        if part.data is not None:
            return _BLOCK, as_text(self._dialect.incoming(part.data))
        if not (part.file or part.url or part.raw):
            return _BLOCK, ""
        file = part.file or OldFile(part.url, part.filename, part.media_type)
        name = file.name or file.mime_type or "file"
        return _BLOCK, f"[{name}]({file.uri})" if file.uri else f"[The agent made a file, not shown: {name}]"


def _shared(old: str, new: str) -> int:
    """How much of a replacement was already shown: nothing, unless it goes on from the old text."""
    if new.startswith(old):
        return len(old)
    return len(new) if new.strip() == old.strip() else 0


def _words(message: Content) -> str:
    return "".join(part.text or "" for part in message.parts or () if not adk.is_thought(part))


def _since(history: list[Content], message_id: str) -> list[Content]:
    ids = [message.message_id for message in history]
    later = history[ids.index(message_id) + 1 :] if message_id in ids else []
    return [message for message in later if not message.from_user]
