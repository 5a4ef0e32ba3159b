"""A scripted hosted agent on Foundry's own server. Usage: python foundry.py PORT"""

import asyncio
import sys

from azure.ai.agentserver.responses import (
    InMemoryResponseProvider,
    ResponseEventStream,
    ResponsesAgentServerHost,
)
from scripts import USAGE, script

app = ResponsesAgentServerHost(store=InMemoryResponseProvider(), configure_observability=None)


async def steps(body, messages, stopped):
    """The script, which ends when the server signals a cancel."""
    events, stop = script(body, messages), asyncio.ensure_future(stopped.wait())
    try:
        while True:
            step = asyncio.ensure_future(anext(events, None))
            await asyncio.wait([step, stop], return_when=asyncio.FIRST_COMPLETED)
            if not (step.done() and step.result()):
                return
            yield step.result()
    finally:
        step.cancel()
        stop.cancel()


def whole_item(out, kind, value):
    if kind == "reasoning":
        yield from out.output_item_reasoning_item(value)
    elif kind == "image":
        yield from out.output_item_image_gen_call(value)
    elif kind == "call":
        yield from out.output_item_function_call(value["name"], "call_0", value["arguments"])
    elif value["type"] == "mcp_call":
        yield from out.output_item_function_call(value["name"], "call_1", value["arguments"])
        yield from out.output_item_function_call_output("call_1", value["output"])
    else:
        yield from out.output_item_mcp_approval_request("shop", value["name"], value["arguments"])


@app.response_handler
async def answer(request, context, cancellation_signal):
    messages = [*await context.get_history(), *await context.get_input_items()]
    body = {**request, "id": context.response_id if request.get("store") else None}
    out = ResponseEventStream(response_id=context.response_id, request=request)
    yield out.emit_created()
    yield out.emit_in_progress()
    message, sources = None, []
    async for kind, value in steps(body, messages, cancellation_signal):
        if kind == "error":
            yield out.emit_failed(message=value)
            return
        if kind == "source":
            sources.append({"type": "url_citation", **value})
        elif kind != "text":
            for event in whole_item(out, kind, value):
                yield event
        else:
            if not message:
                message = out.add_output_item_message()
                yield message.emit_added()
                text = message.add_text_content()
                yield text.emit_added()
            yield text.emit_delta(value)
    if message:
        yield text.emit_text_done()
        for source in sources:
            yield text.emit_annotation_added(source)
        yield text.emit_done()
        yield message.emit_done()
    yield out.emit_completed(usage=USAGE)


if __name__ == "__main__":
    app.run("127.0.0.1", int(sys.argv[1]))
