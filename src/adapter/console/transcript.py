"""A stored turn as an operator reads it: with the reasoning and tools that its caller may not have seen."""

import itertools
from typing import Any

import msgspec

from adapter.console.showing import cut
from adapter.engines.secrets import Redactor
from adapter.model.events import as_text
from adapter.model.journal import End, Entry, Returned
from adapter.model.transcript import ThreadMessage
from adapter.store.console.inspection import Record
from adapter.store.records import Offer
from adapter.wire.output import Item, Output
from adapter.wire.responses.objects import OutputText
from adapter.wire.responses.render import message_part

SEEDS_SHOWN = 200


def turn_view(record: Record, redactor: Redactor) -> dict[str, Any]:
    messages, diagnosis = record.messages, record.diagnosis
    offer = diagnosis.offer or Offer()
    items: list[dict[str, Any]] = []
    outputs: list[dict[str, Any]] = []
    end: End | None = None
    if record.journal:
        header, entries = record.journal
        output = Output.of(msgspec.structs.replace(header, show_reasoning=True, show_tools=True), entries)
        hidden = {"reasoning": not header.show_reasoning, "mcp_call": not header.show_tools}
        items = [
            {**_item(item, offer, redactor), "hidden": hidden.get(item.kind, False) and not item.is_progress}
            for item in output.items
        ]
        outputs = _outputs(entries, record.answered_calls, redactor)
        end = output.end
    failure = None
    if end and end.status == "failed":
        said, detail = redactor.text(end.message), redactor.text(diagnosis.detail)
        failure = {"code": end.code, "message": said, "detail": detail}
    return {
        "id": record.id,
        "thread_id": record.thread_id,
        "depth": record.depth,
        "status": record.status,
        "created_at": record.created_at,
        "seconds": record.ended_at and record.ended_at - record.created_at,
        "first_delta_seconds": record.first_delta_seconds,
        "input_tokens": record.input_tokens,
        "output_tokens": record.output_tokens,
        "estimated_input": record.estimated_input or 0,
        "estimated_output": record.estimated_output or 0,
        "backend": record.backend,
        "session_id": diagnosis.session_id,
        "reseed": diagnosis.reseed,
        "vars": redactor.text(as_text(record.context.vars)),
        "seed_count": len(messages.seeds),
        "seeds": [_said(seed) for seed in messages.seeds[-SEEDS_SHOWN:]],
        "prompt": messages.prompt and _said(messages.prompt),
        "approvals": [{"approve": it.approve, "reason": cut(it.reason)} for it in messages.approvals],
        "outputs": outputs,
        "tools": [{"name": name} for name in offer.tools],
        "format": offer.format,
        "items": items,
        "cut_off": end and end.cut_off,
        "failure": failure,
    }


def _said(message: ThreadMessage) -> dict[str, Any]:
    files = [{"id": file.id, "name": file.filename, "size": file.size} for file in message.files]
    return {"role": message.role, "text": cut(message.text), "files": files}


def _outputs(entries: list[Entry], names: dict[str, str], redactor: Redactor) -> list[dict[str, Any]]:
    """What the caller's own tools gave. A long output is stored in pieces."""
    pieces = (entry for entry in entries if isinstance(entry, Returned))
    return [
        {"name": names.get(call_id), "output": cut(redactor.text("".join(it.output for it in of_call)))}
        for call_id, of_call in itertools.groupby(pieces, lambda piece: piece.id)
    ]


def _item(item: Item, offer: Offer, redactor: Redactor) -> dict[str, Any]:
    if item.image:
        return {"type": item.kind, "name": item.image.filename, "status": item.status}
    if item.kind == "message":
        part = message_part(item, empty=True)
        return {
            "type": item.kind,
            "text": cut(item.text),
            "phase": item.message_kind.phase,
            "refusal": item.message_kind.refusal,
            "json": offer.format is not None,
            "annotations": part.annotations if isinstance(part, OutputText) else (),
        }
    if item.call is None:
        return {"type": item.kind, "text": cut(item.text), "progress": item.is_progress}
    texts = {"arguments": item.call.arguments}
    if result := item.result:
        texts |= {"output": result.output} if result.error is None else {"error": result.error}
    shown = {name: cut(redactor.text(text)) for name, text in texts.items()}
    return {"type": item.kind, "name": item.call.name, "status": item.status, **shown}
