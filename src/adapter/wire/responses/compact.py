"""`POST /responses/compact`"""

import dataclasses

from adapter.wire.output import Output
from adapter.wire.responses.front import ResponsesFront
from adapter.wire.responses.objects import CompactedResponse
from adapter.wire.responses.render import response_object


class CompactFront(ResponsesFront):
    grammar = dataclasses.replace(ResponsesFront.grammar, purpose="compact")

    def _object(self, output: Output) -> CompactedResponse:
        response = response_object(output)
        return CompactedResponse(response.id, response.created_at, response.output, response.usage)
