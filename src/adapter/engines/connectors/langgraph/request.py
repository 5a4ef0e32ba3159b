"""What a run is given. Each function also returns the memo that holds once the graph has taken that."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from adapter.engines.connectors.langgraph import instructions
from adapter.engines.connectors.langgraph.client_tools import headless_results
from adapter.engines.connectors.langgraph.interrupts import Resume
from adapter.engines.connectors.langgraph.memo import ThreadMemo, digest
from adapter.engines.connectors.langgraph.messages import GraphMessage, only_appends
from adapter.engines.connectors.langgraph.repair import asking, repairs, result_of
from adapter.engines.prompt_fallback import inert, instructions_text
from adapter.engines.transport.body import Base64
from adapter.model.rounds import rounds
from adapter.model.turn import Attachment, Message, Turn

Request = tuple[dict[str, Any], ThreadMemo]


def starting(turn: Turn, memo: ThreadMemo, stored: list[GraphMessage], *, in_prompt: bool) -> Request:
    """The request of a new run. `stored` messages may need mending. `in_prompt` is for the instructions."""
    mended, appends = repairs(stored, turn, refused=memo.refused), only_appends(stored)
    memo = replace(memo, sound=False, refused=False, replaces=memo.replaces or bool(stored and not appends))
    has_prompt = bool(turn.prompt or turn.attachments)
    if turn.results and turn.instructions and memo.in_prompt and not (has_prompt or turn.history):
        # The prompt that led to the calls keeps its instructions.
        return {"input": {**turn.extra_fields, "messages": mended}}, memo
    in_prompt = bool(in_prompt and turn.instructions and has_prompt and not appends)
    system = "" if in_prompt else turn.instructions
    if appends and (not system or (not memo.replaces and instructions.are_last_in(stored, system))):
        head = []  # nothing in the thread can be replaced or removed
    else:
        head = instructions.system_messages(system, memo)
    # With ids, history that is sent again after a failure replaces itself.
    earlier = [each for message in turn.history for each in _earlier(message)]
    messages = [*mended, *instructions.taken_back(stored), *head, *earlier]
    if has_prompt:
        text = f"{instructions_text(turn.instructions)}\n\n{inert(turn.prompt)}" if in_prompt else turn.prompt
        prompt_id = turn.response_id + (instructions.INSTRUCTED if in_prompt else "")
        messages.append({"role": "user", "id": prompt_id, "content": _content(text, turn.attachments)})
    after = replace(memo, system=digest(system), in_prompt=in_prompt)
    return {"input": {**turn.extra_fields, "messages": messages}}, after


def resuming(turn: Turn, memo: ThreadMemo, resume: Resume) -> Request:
    update, system = dict(turn.extra_fields), memo.system
    # A new message between a tool call and its result is an error to most models.
    has_place = not (memo.in_prompt or memo.trims) and (system or not (turn.results or resume.call_waits))
    if digest(turn.instructions) != system and has_place:
        update["messages"] = instructions.system_messages(turn.instructions, memo)
        system = digest(turn.instructions)
    return _command(resume.values | headless_results(turn), update), replace(
        memo, system=system, sound=False, after_resume=True
    )


def replying(
    turn: Turn, memo: ThreadMemo, stored: list[GraphMessage], *, interrupt: str = "", node: str = ""
) -> Request:
    """The prompt resumes the interrupt that waits for it, or the one that `node` will come to.

    The graph makes the message.
    """
    update = dict(turn.extra_fields)
    if stored and not only_appends(stored):
        head = instructions.system_messages(turn.instructions, memo)
        if messages := [*instructions.taken_back(stored), *head]:
            update["messages"] = messages
        memo = replace(memo, system=digest(turn.instructions), in_prompt=False)
    fields = _command({interrupt: turn.prompt}, update)
    if node:
        fields["command"] |= {"goto": node, "resume": turn.prompt}
    return fields, replace(memo, sound=False)


def _earlier(message: Message) -> Iterator[dict[str, Any]]:
    """One message of the history. An answer that ran tools is one for each round, and one for each result."""
    if not message.steps and (message.text or message.attachments):
        yield {"role": message.role, "id": message.id, "content": _content(message.text, message.attachments)}
    for number, each in enumerate(rounds(message.steps)):
        its_id = f"{message.id}-{number}"
        if each.uses:
            yield asking([use.call for use in each.uses]) | {"id": its_id, "content": each.text}
        elif each.text:
            yield {"role": "assistant", "id": its_id, "content": each.text}
        for place, use in enumerate(each.uses):
            status = "success" if use.result.error is None else "error"
            yield result_of(use.call, use.output) | {"id": f"{its_id}-{place}", "status": status}


def _command(values: dict[str, Any], update: dict[str, Any]) -> dict[str, Any]:
    command = {name: value for name, value in {"resume": values, "update": update}.items() if value}
    return {"command": command} if command else {"input": None}


def _content(text: str, files: Sequence[Attachment]) -> str | list[dict[str, Any]]:
    return [*_text_block(text), *map(_block, files)] if files else text


def _text_block(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text}] if text else []


def _block(file: Attachment) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": Base64(file, data_url=True)}}
    return {"type": "file", "base64": Base64(file), "mime_type": file.media_type, "filename": file.filename}
