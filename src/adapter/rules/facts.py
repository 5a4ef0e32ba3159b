"""What a rule's expressions can read."""

from collections.abc import Callable, Iterable
from typing import Any

from adapter.model.offer import strings_in
from adapter.model.request import Caller
from adapter.model.transcript import FileRef
from adapter.turns.stage import Draft, paragraphs

OF_THE_CALLER = frozenset({"key", "user", "claims", "agent"})
ANSWER = "answer"


def of_the_caller(caller: Caller, agent: str) -> dict[str, Any]:
    return {"key": caller.key, "user": caller.user, "claims": dict(caller.claims), "agent": agent}


def _files(files: Iterable[FileRef]) -> list[dict[str, Any]]:
    return [{"name": file.filename, "media_type": file.media_type, "size": file.size} for file in files]


def offered(draft: Draft) -> str:
    """The words of the caller's tools and schema, a line for each."""
    return "\n".join(filter(None, strings_in([draft.tools, draft.format])))


def _headers(draft: Draft) -> dict[str, str]:
    return {name: value for name, value in draft.request.headers.items() if name != "authorization"}


_OF_THE_TURN: dict[str, Callable[[Draft], Any]] = {
    "headers": _headers,
    "model": lambda draft: draft.request.model,
    # Tool outputs and the reasons of approvals are also what the caller says to the engine.
    "prompt": lambda draft: paragraphs(*draft.outputs, draft.prompt, *draft.reasons),
    "history": lambda draft: [{"role": said.role, "text": said.text} for said in draft.history],
    "instructions": lambda draft: paragraphs(draft.instructions, offered(draft)),
    "vars": lambda draft: draft.vars,
    "extra_fields": lambda draft: draft.extra_fields,
    "attachments": lambda draft: _files(draft.files),
    ANSWER: lambda draft: "",
}
VARIABLES = OF_THE_CALLER | _OF_THE_TURN.keys()


def of_the_turn(draft: Draft, wanted: Iterable[str]) -> dict[str, Any]:
    """The caller's facts, and those of `wanted`: a long history is copied only if a rule reads it."""
    facts = of_the_caller(draft.request.caller, draft.agent.name)
    return facts | {name: _OF_THE_TURN[name](draft) for name in wanted if name not in OF_THE_CALLER}
