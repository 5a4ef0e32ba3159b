"""The connectors: one for a team's own mapping, and one for the mappings in `presets/`."""

import contextlib
import dataclasses
import re
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any, ClassVar, Literal

from adapter.config.agent import AgentSettings
from adapter.config.base import FilePath, Undecoded
from adapter.config.loader import read_toml
from adapter.engines.base import Engine, OwnedSession, chosen_session_id
from adapter.engines.errors import EngineError, HttpError, NoDeleteCall
from adapter.engines.mapped.deleting import Delete
from adapter.engines.mapped.mapping import Mapping
from adapter.engines.mapped.run import MappedRun
from adapter.engines.toolkit.follow_up import resume_and_follow_up, waiting_words
from adapter.engines.transport.link import Link
from adapter.expressions.compiler import at
from adapter.model.errors import ConfigError
from adapter.model.events import Done, Event, Memo
from adapter.model.turn import Turn

PRESETS = Path(__file__).with_name("presets")


class PresetSettings(AgentSettings, frozen=True, kw_only=True):
    params: dict[str, Any] = {}
    stateless: bool = False
    """For a flow with no memory: every turn gets a new session and the whole history."""


class MappedSettings(PresetSettings, frozen=True, kw_only=True):
    mapping: Undecoded = None
    mapping_file: FilePath | None = None
    omit: frozenset[Literal["format"]] = frozenset()

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.mapping is None) == (self.mapping_file is None):
            raise ValueError("give either `mapping_file` or a `mapping` table")
        if not isinstance(self.mapping, dict | None):
            raise ValueError("`mapping` is a table; name a file with `mapping_file`")


class Mapped(Engine[PresetSettings]):
    Settings: ClassVar[type[AgentSettings]] = MappedSettings

    def __init__(self, settings: PresetSettings) -> None:
        super().__init__(settings)
        source = _source(settings)
        with at(str(source) if isinstance(source, Path) else "mapping"):
            written = _read(source) if isinstance(source, Path) else source
            self.mapping = Mapping(written, settings.url, settings.params)
        self.abilities = self.mapping.abilities
        if isinstance(settings, MappedSettings):
            if "format" in settings.omit:
                self.abilities = dataclasses.replace(self.abilities, format=False)
            if settings.client_tools and not self.abilities.client_tools:
                raise ConfigError(
                    "client_tools: the mapping needs a rule with `function_call`, "
                    "and a request that sends `tools` and `tool_results`"
                )

    def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        run = self._begin(turn, link)
        has_words = any(answer.further_words for answer in turn.answers)
        is_unsaid = has_words and run.leaves_words_unsaid
        if is_unsaid or waiting_words(turn):
            return self._answer_then_say(turn, link, takes_words=not is_unsaid)
        return run.events()

    def _begin(self, turn: Turn, link: Link) -> MappedRun:
        run = MappedRun(self.mapping, self.settings, turn, link, stateless=self.settings.stateless)
        turn.notes["run"] = run
        return run

    async def _answer_then_say(
        self, turn: Turn, link: Link, *, takes_words: bool
    ) -> AsyncGenerator[Event, None]:
        """Sends the decision alone, and all else that the turn brings as a message of its own."""
        memo, end = turn.memo, Done()

        async def run(part: Turn) -> AsyncGenerator[Event, None]:
            nonlocal memo, end
            part = dataclasses.replace(part, memo=memo)
            if part.answers:
                part = dataclasses.replace(
                    part, prompt="", attachments=(), history=(), history_in_prompt=False
                )
            async with contextlib.aclosing(self._begin(part, link).events()) as events:
                async for event in events:
                    if type(event) is Done:
                        end = event
                        continue
                    if type(event) is Memo:
                        memo = event.value
                    yield event

        async with contextlib.aclosing(resume_and_follow_up(turn, run, lambda _: takes_words)) as events:
            async for event in events:
                yield event
        yield end

    async def cancel(self, turn: Turn, link: Link) -> None:
        if run := turn.notes.get("run"):
            await run.cancel(link)

    def session_for(self, response_id: str) -> str | None:
        return chosen_session_id(response_id) if self.mapping.mints_session else None

    @property
    def can_delete_sessions(self) -> bool:
        return bool(self.mapping.deletes)

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        if not self.mapping.deletes:
            raise NoDeleteCall("the mapping has no [delete]")
        for delete in self.mapping.deletes:
            await self._send(delete, session, "session_id", link)

    async def delete_other(self, kind: str, thing: OwnedSession, link: Link) -> None:
        if not self.mapping.upload_delete:
            raise NoDeleteCall("the mapping has no [upload.delete]")
        await self._send(self.mapping.upload_delete, thing, "file_id", link)

    async def delete_unnamed(self, response_id: str, link: Link) -> None:
        if self.mapping.has_session:
            raise NoDeleteCall("the turn broke off before the engine named its session")

    async def _send(self, delete: Delete, owned: OwnedSession, variable: str, link: Link) -> None:
        """Makes a delete call. A public flow takes turns with no key, and deletes only with one."""
        settings = self.settings
        owner = {"key": owned.key, "user": owned.user, "user_id": owned.engine_user}
        values = {variable: owned.id, "name": settings.name, "params": self.mapping.params}
        try:
            await delete.send(link, owner | values)
        except HttpError as error:
            if error.status in (401, 403) and not (settings.headers or settings.auth):
                raise NoDeleteCall("the delete needs a key, and the agent sends none") from None
            raise

    def would_approve(self, refusal: Turn, link: Link) -> bool:
        """Whether the engine could not tell this turn from one that approves. It sends nothing."""
        try:
            return self._begin(refusal, link).refusal_looks_like_approval()
        except EngineError:  # the turn fails before anything is sent, and says why
            return False


class Preset(Mapped):
    Settings = PresetSettings


def _source(settings: PresetSettings) -> Path | dict[str, Any]:
    if isinstance(settings, MappedSettings):
        return settings.mapping_file or settings.mapping or {}
    return PRESETS / f"{settings.engine}.toml"


def _read(file: Path) -> dict[str, Any]:
    written = read_toml(file)
    if variable := re.search(r"\$\{[A-Z_][A-Z0-9_]*\}", str(written)):
        raise ConfigError(f"only the config reads {variable[0]}; put it in the agent's `headers` or `params`")
    return written
