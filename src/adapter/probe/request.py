"""Reads the probe's flags as the server reads a request, so that it refuses what the server would."""

import base64
import json
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path
from typing import Any

from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.model.errors import ApiError, ConfigError
from adapter.model.ids import new_id
from adapter.model.request import Caller, TurnRequest
from adapter.model.transcript import FileRef, ThreadMessage
from adapter.model.turn import Attachment
from adapter.probe.conversation import KEY_NAME
from adapter.turns.planning.draft import check_abilities
from adapter.turns.planning.inputs import check_prompt
from adapter.wire.bases import STATEFUL
from adapter.wire.reading.body import decode_object
from adapter.wire.reading.fields import read_request
from adapter.wire.responses.front import ResponsesFront


def read_flags(
    config: Config, agent: Agent, prompts: Sequence[str], paths: Sequence[Path], fields: dict[str, Any]
) -> tuple[TurnRequest, list[Attachment]]:
    """The request that `fields` make, and the files for the first turn."""
    try:
        body, _ = decode_object(json.dumps({**fields, "prompts": prompts}).encode(), config.limits)
        for prompt in prompts:
            check_prompt(ThreadMessage("user", prompt))
        request = read_request(
            body | {"input": [{"role": "user", "content": [_file_part(path) for path in paths]}]},
            {},
            request_id=new_id(),
            caller=Caller(KEY_NAME, None, frozenset([agent.name])),
            base=STATEFUL,
            grammar=ResponsesFront.grammar,
            config=config,
        )
        check_abilities(request, agent)
    except ApiError as error:
        refusal = f"{error.status} {error.code}: {error.message}"
        raise ConfigError(f"the server would refuse this with {refusal}") from None
    message = request.items[0]
    assert isinstance(message, ThreadMessage)
    return request, [_attachment(file, request.inline_files[file.id]) for file in message.files]


def _file_part(path: Path) -> dict[str, str]:
    try:
        data = base64.b64encode(path.read_bytes()).decode()
    except OSError as error:
        raise ConfigError(f"--file: {path} cannot be read: {error.strerror}") from None
    return {"type": "input_file", "filename": path.name, "file_data": data}


def _attachment(file: FileRef, data: Iterable[bytes]) -> Attachment:
    async def chunks() -> AsyncIterator[bytes]:
        for chunk in data:
            yield chunk

    return Attachment(file.filename, file.media_type, file.size, chunks)
