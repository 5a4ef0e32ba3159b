"""`POST /responses`"""

from typing import Any

from msgspec import Struct

from adapter.model.journal import Header
from adapter.model.request import TurnRequest
from adapter.wire.front import Front
from adapter.wire.output import Output
from adapter.wire.reading.fields import replays_reasoning
from adapter.wire.reading.items import Grammar
from adapter.wire.responses.render import CreatorFields, response_object
from adapter.wire.responses.stream import ResponseStream


class ResponsesFront(Front):
    grammar = Grammar(
        field="input",
        shape="a string, or a list of items with a user message",
        takes_text=True,
        format_path=("text", "format"),
    )
    resumable = True

    def __init__(self, body: dict[str, Any], request: TurnRequest) -> None:
        super().__init__(body, request)
        self._creator = CreatorFields(
            request.instructions,
            request.caller.user,
            request.tools,
            request.tool_choice,
            request.format,
            replays_reasoning(body),
            not request.unstored,
        )

    def renderer(self, header: Header) -> ResponseStream:
        return ResponseStream(header, self._creator, self._habits)

    def _object(self, output: Output) -> Struct:
        return response_object(output, self._creator)
