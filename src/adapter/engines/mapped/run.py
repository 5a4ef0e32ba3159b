"""One turn through a mapping: its uploads, its requests, its downloads and its cancel."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from adapter.config.agent import AgentSettings
from adapter.engines.errors import EngineError, HttpError
from adapter.engines.link import Link, decode
from adapter.engines.mapped import offer
from adapter.engines.mapped.beyond_text import Download
from adapter.engines.mapped.call import MappedCall, NotReady
from adapter.engines.mapped.files import Files
from adapter.engines.mapped.mapping import Mapping
from adapter.engines.mapped.output import MappedEvents
from adapter.engines.mapped.reader import MappingReader
from adapter.engines.mapped.rule import matches
from adapter.expressions.language import ExpressionError, Scope
from adapter.model.events import Done, Event, MadeFile, Memo, Session
from adapter.model.turn import Turn


class MappedRun:
    def __init__(
        self, mapping: Mapping, settings: AgentSettings, turn: Turn, link: Link, *, stateless: bool
    ) -> None:
        self._mapping = mapping
        self._link = link
        self._stateless = stateless
        session_id = None if stateless else turn.session_id
        output = MappedEvents(settings, session_id)
        self._reader = MappingReader(mapping, output, [tool.name for tool in turn.tools], link.trace)
        self._minted = None
        if mapping.mints_session and session_id is None:
            self._minted = str(uuid.uuid4())
        earlier = [file for message in turn.history for file in message.attachments]
        self._files = Files([*earlier, *turn.attachments] if mapping.abilities.files else ())
        answers = [{"id": each.pause.id, "approve": each.approve, "text": each.text} for each in turn.answers]
        self._turn: dict[str, Any] = {
            "prompt": turn.prompt,
            "instructions": turn.instructions,
            "history": [{"role": message.role, "text": message.text} for message in turn.history],
            "files": self._files.values,
            # A refusal comes first, so that a mapping which sends one answer for all runs nothing refused.
            "answer": min(answers, key=lambda each: each["approve"] is True, default=None),
            "answers": answers,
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
            "previous": mapping.nothing_saved | ((turn.memo or {}) if session_id else {}),
        }

    async def events(self) -> AsyncGenerator[Event, None]:
        mapping, reader, output = self._mapping, self._reader, self._reader.output
        withheld = (Done, Session) if self._stateless else (Done,)  # `Done` waits for the files
        if mapping.upload:
            await self._upload(mapping.upload)
        call, chosen = mapping.request, mapping.framing
        while True:
            try:
                async with call.open(self._link, self._values(), self._files) as reply:
                    reader.begin(reply.status, reply.headers)
                    framing = chosen or reply.framing or "json"
                    frames = _whole(await reply.read()) if framing == "json" else reply.frames(framing)
                    async for name, data in frames:
                        for event in reader.whole(data) if framing == "json" else reader.frame(name, data):
                            if type(event) not in withheld:
                                yield event
                        if output.ended:
                            break
            except HttpError as error:
                if call is mapping.request:
                    reader.refused(error)
                raise
            if output.ended:
                break
            if mapping.follow and call is mapping.request:
                call, chosen = mapping.follow, mapping.follow_framing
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
            for event in (*self._for_next_turn(), output.ended):
                yield event

    async def cancel(self, link: Link) -> None:
        if not self._mapping.cancel:
            return
        try:
            request = self._mapping.cancel.open(link, self._values(), Files(()))
        except NotReady:  # the engine has not yet named the run
            return
        async with request:
            pass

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
        if self._stateless:
            return
        if self._minted and not self._reader.output.session_id:
            yield Session(self._minted)
        if kept := self._mapping.kept:
            saved, previous = self._reader.values["saved"], self._turn["previous"]
            yield Memo({key: previous[key] if saved[key] is None else saved[key] for key in kept})


async def _whole(body: bytes) -> AsyncGenerator[tuple[str, bytes], None]:
    yield "", body
