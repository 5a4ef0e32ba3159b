"""One turn through a mapping: its uploads, its requests, its downloads, and what it leaves behind."""

import asyncio
import contextlib
import dataclasses
import itertools
import uuid
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any

from adapter.config.agent import AgentSettings
from adapter.engines.errors import EngineError, HttpError, SessionLost
from adapter.engines.mapped import offer
from adapter.engines.mapped.beyond_text import Download
from adapter.engines.mapped.call import MappedCall, NotReady
from adapter.engines.mapped.files import Files
from adapter.engines.mapped.mapping import Mapping
from adapter.engines.mapped.output import MappedEvents
from adapter.engines.mapped.reader import MappingReader
from adapter.engines.mapped.rule import matches
from adapter.engines.prompt_fallback import holds_history
from adapter.engines.toolkit.stray_sessions import try_to_delete
from adapter.engines.transport.link import Link, decode
from adapter.expressions.language import ExpressionError, Scope
from adapter.model.events import Done, Event, Failure, MadeFile, Memo, Session
from adapter.model.turn import Answer, Turn

DELETE_SECONDS = 3
# In the memo of a stateless agent, whose thread names no session: the one in which a run waits.
_PAUSED_SESSION = "paused session"


class MappedRun:
    def __init__(
        self, mapping: Mapping, settings: AgentSettings, turn: Turn, link: Link, *, stateless: bool
    ) -> None:
        self._mapping = mapping
        self._link = link
        self._stateless = stateless
        self._first_call = mapping.resume if mapping.resume and turn.answers else mapping.request
        self._answers = turn.answers
        memo = turn.memo or {}
        session_id = None if stateless else turn.session_id
        self._resumes_session = self._first_call is mapping.resume and session_id is not None
        if stateless and self._first_call is mapping.resume:
            session_id = memo.get(_PAUSED_SESSION)
        output = MappedEvents(settings, session_id)
        self._reader = MappingReader(mapping, output, [tool.name for tool in turn.tools], link.trace)
        self._minted = None
        if mapping.mints_session and session_id is None:
            self._minted = str(uuid.uuid4())
        earlier = [file for message in turn.history for file in message.attachments]
        self._files = Files([*earlier, *turn.attachments] if mapping.abilities.files else ())
        self._turn: dict[str, Any] = {
            "prompt": turn.prompt,
            "instructions": turn.instructions,
            "history": [{"role": message.role, "text": message.text} for message in turn.history],
            "files": self._files.values,
            **_answer_values(turn.answers),
            **offer.values(turn),
            "new_session": session_id is None,
            "response_id": turn.response_id,
            "thread_id": turn.thread_id,
            "model": turn.model,
            "name": settings.name,
            "key": turn.key,
            "user": turn.user,
            "user_id": turn.engine_user,
            "vars": turn.vars,
            "extra_fields": turn.extra_fields,
            "params": mapping.params,
            "previous": mapping.nothing_saved | (memo if session_id or turn.answers else {}),
        }

    async def events(self) -> AsyncGenerator[Event, None]:
        mapping, reader, output = self._mapping, self._reader, self._reader.output
        withheld = (Done, Failure, Session) if self._stateless else (Done, Failure)  # the end comes last
        call = self._first_call
        if self._resumes_session:
            self._check_nothing_is_dropped()
        if mapping.upload:
            await self._upload(mapping.upload)
        while True:
            try:
                async with call.open(self._link, self._values(), self._files) as reply:
                    reader.begin(reply.status, reply.headers)
                    framing = call.framing or reply.framing or "json"
                    frames = _whole(await reply.read()) if framing == "json" else reply.frames(framing)
                    async for name, data in frames:
                        for event in reader.whole(data) if framing == "json" else reader.frame(name, data):
                            if type(event) not in withheld:
                                yield event
                        if output.ended:
                            break
            except HttpError as error:
                if call is self._first_call:
                    reader.refused(error)
                raise
            if output.ended:
                break
            if mapping.follow and call is self._first_call:
                call = mapping.follow
            elif mapping.poll_seconds:
                await asyncio.sleep(mapping.poll_seconds)
            else:
                break
        for event in () if output.ended else reader.close():
            if type(event) not in withheld:
                yield event
        if not output.ended:
            raise EngineError("the reply closed before any rule of the mapping ended the turn")
        if isinstance(output.ended, Done):
            for file in output.downloads:
                yield await self._download(file)
            for event in self._for_next_turn():
                yield event
        if not (output.paused and mapping.resume):
            await self._delete_stray_session(self._link)
        yield output.ended

    async def cancel(self, link: Link) -> None:
        try:
            with contextlib.suppress(NotReady):  # the engine has not yet named the run
                if self._mapping.cancel:
                    async with self._mapping.cancel.open(link, self._values(), Files(())):
                        pass
        finally:
            await self._delete_stray_session(link)

    def refusal_looks_like_approval(self) -> bool:
        """Whether the engine would be sent the same, whichever way the turn's pauses were answered."""
        calls = filter(None, [self._first_call, self._mapping.follow])
        sent: list[object] = []
        for call, approve in itertools.product(calls, (True, False)):
            answers = [dataclasses.replace(answer, approve=approve) for answer in self._answers]
            try:
                sent.append(call.render(self._values() | _answer_values(answers), self._files))
            except EngineError as error:
                if call is self._first_call:  # the turn fails before anything is sent, and says why
                    return False
                sent.append(str(error))
        return sent[::2] == sent[1::2]

    def _check_nothing_is_dropped(self) -> None:
        """The thread would count these as seen, and never send them again. A new session gets them all."""
        brought = {
            "files": self._files.values,
            "history": self._turn["history"],
            "prompt": not self._mapping.abilities.history and holds_history(self._turn["prompt"]),
        }
        for variable, given in brought.items():
            if given and variable not in self._mapping.sent_with_answers:
                raise SessionLost(
                    f"more than an answer came, and the mapping's [resume] sends no `{variable}`"
                )

    async def _delete_stray_session(self, link: Link) -> None:
        """Deletes a session that this turn began and no thread will know of, since nothing else could."""
        named, values = self._reader.output.session_id, self._values()
        is_stray = self._stateless or (self._minted and not named)
        if not (self._mapping.delete and is_stray and values["session_id"]):
            return
        deleting = delete(self._mapping.delete, link, values)
        await try_to_delete(deleting, DELETE_SECONDS, agent=values["model"], session_id=values["session_id"])

    async def _upload(self, upload: MappedCall) -> None:
        for file in self._files.values:
            values, when = self._values() | {"file": file}, self._mapping.upload_when
            try:
                if when and not matches(when, Scope(values)):
                    continue
            except ExpressionError as error:
                raise EngineError(f"the mapping's upload.when: {error}") from None
            async with upload.open(self._link, values, self._files) as reply:
                body = await reply.read()
            file["upload"] = decode(body) if body.strip() else None

    async def _download(self, file: Download) -> MadeFile:
        assert self._mapping.download  # a `ref` without one stops the start
        values = self._values() | {"ref": file.ref}
        try:
            async with self._mapping.download.open(self._link, values, Files(())) as reply:
                return MadeFile(file.name, file.media_type or reply.media_type, await reply.read_file())
        except EngineError as error:
            raise EngineError(f"the file {file.name[:200]!r} could not be fetched: {error}") from None

    def _values(self) -> dict[str, Any]:
        session_id = self._reader.output.session_id or self._minted
        return self._turn | {"session_id": session_id, "saved": self._reader.values["saved"]}

    def _for_next_turn(self) -> Iterator[Event]:
        """A minted session is named last: only a turn that ended well has surely left its history there."""
        output = self._reader.output
        if self._minted and not (output.session_id or self._stateless):
            output.session_id = self._minted
            yield Session(self._minted)
        saved, previous = self._reader.values["saved"], self._turn["previous"]
        kept = {key: previous[key] if saved[key] is None else saved[key] for key in self._mapping.kept}
        if self._stateless and output.paused:
            yield Memo(kept | {_PAUSED_SESSION: self._values()["session_id"]})
        elif kept and not self._stateless:
            yield Memo(kept)


async def delete(call: MappedCall, link: Link, values: dict[str, Any]) -> None:
    try:
        async with call.open(link, values, Files(())):
            pass
    except HttpError as error:
        if error.status not in (404, 410):
            raise


def _answer_values(answers: Sequence[Answer]) -> dict[str, Any]:
    each = [{"id": answer.pause.id, "approve": answer.approve, "text": answer.text} for answer in answers]
    # A refusal comes first, so that a mapping which sends one answer for all runs nothing refused.
    return {"answers": each, "answer": min(each, key=lambda one: one["approve"] is True, default=None)}


async def _whole(body: bytes) -> AsyncGenerator[tuple[str, bytes], None]:
    yield "", body
