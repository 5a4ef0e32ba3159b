"""Every text of a draft that came from the caller, and that an engine could get.

A change replaces the draft's fields and alters no value in place, so a shallow copy is enough for a trial.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from msgspec.structs import replace

from adapter.engines.registry import is_built_in
from adapter.model.transcript import FileRef
from adapter.rules.text.values import changed_schema, with_values
from adapter.turns.planning.brief import TRACE_HEADERS
from adapter.turns.stage import Draft, paragraphs

Kind = Literal["user", "assistant", "system", "tool", "data"]
"""Who says a text to the model. `data` is the rest: vars, extra fields, headers, schemas and file names."""
Change = Callable[[Kind, str], str]


def change_history(draft: Draft, change: Change, indexes: Iterable[int]) -> None:
    history = draft.history = list(draft.history)
    for index in indexes:
        said = history[index]
        files = _files(draft, said.files, said.role, change)
        history[index] = replace(said, text=change(said.role, said.text), files=files)


def change_turn(draft: Draft, change: Change) -> None:
    """Changes all but the history."""
    _change_instructions(draft, change)
    _change_offer(draft, change)
    draft.outputs = [change("tool", output) for output in draft.outputs]
    draft.prompt = change("user", draft.prompt)
    draft.reasons = [change("user", reason) for reason in draft.reasons]
    draft.attachments = _files(draft, draft.attachments, "user", change)
    _change_data(draft, functools.partial(change, "data"))


def names(draft: Draft) -> Iterator[tuple[str, str]]:
    """Those texts that something depends on as they are, each after the field that it came in."""
    request, caller, engine = draft.request, draft.request.caller, draft.agent.engine
    for field in ("vars", "extra_fields"):
        yield from ((field, name) for name in _keys(_callers(draft, field)))
    yield from (("vars", name) for name in _keys([request.vars, request.metadata]))
    yield from (("tools", tool.name) for tool in draft.tools)
    if draft.format and draft.format.name:
        yield "text.format", draft.format.name
    yield from (("attachments", file.media_type) for file in draft.files)
    if request.model != draft.agent.name:
        yield "model", request.model
    if (engine.abilities.plain_user or not is_built_in(engine)) and not caller.is_identified:
        yield "user" if caller.user else "safety_identifier", caller.user or caller.safety_identifier or ""


def _change_instructions(draft: Draft, change: Change) -> None:
    own, system = draft.instructions, draft.system
    if system:  # it is stored, where it holds for later turns
        draft.system = change("system", system)
    if system and own.endswith(system):
        own = own.removesuffix(system).removesuffix("\n\n")
        draft.instructions = paragraphs(change("system", own), draft.system)
    else:
        draft.instructions = change("system", own)
    draft.added_instructions = [
        text if ("added_instructions", index) in draft.operators else change("data", text)
        for index, text in enumerate(draft.added_instructions)
    ]


def _change_offer(draft: Draft, change: Change) -> None:
    def schema(value: Any) -> Any:
        return changed_schema(value, functools.partial(change, "data"))

    draft.tools = tuple(
        replace(tool, description=change("system", tool.description), parameters=schema(tool.parameters))
        for tool in draft.tools
    )
    if wanted := draft.format:
        description = wanted.description and change("system", wanted.description)
        draft.format = replace(wanted, schema=schema(wanted.schema), description=description)


def _change_data(draft: Draft, change: Callable[[str], str]) -> None:
    request = draft.request
    draft.vars = draft.vars | with_values(_callers(draft, "vars"), change)
    draft.extra_fields = draft.extra_fields | with_values(_callers(draft, "extra_fields"), change)
    if request.vars or request.metadata:  # the thread stores them
        changed = {name: with_values(getattr(request, name), change) for name in ("vars", "metadata")}
        draft.request = replace(request, **changed)
    draft.engine_headers = {
        name: value if name in TRACE_HEADERS else change(value).encode("latin-1", "replace").decode("latin-1")
        for name, value in draft.engine_headers.items()
    }


def _files(draft: Draft, files: tuple[FileRef, ...], role: Kind, change: Change) -> tuple[FileRef, ...]:
    for file in files:
        if (old := draft.file_texts.get(file.id)) and (new := change(role, old)) != old:
            draft.file_texts = draft.file_texts | {file.id: new}
    return tuple(replace(file, filename=change("data", file.filename)) for file in files)


def _callers(draft: Draft, field: str) -> dict[str, Any]:
    values: dict[str, Any] = getattr(draft, field)
    return {name: value for name, value in values.items() if (field, name) not in draft.operators}


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _keys(inner)
