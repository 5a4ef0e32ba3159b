"""Scripted Chat Completions and Responses server: no model, no keys. Usage: python agent.py PORT

The scripts are those of the conformance suite. Like OpenAI's, it refuses a call that has no output.
"""

import asyncio
import json
import sys
import uuid

from aiohttp import web

STORED = {}  # a response's id to the conversation up to and including it
SOURCE = {"url": "https://example.com/berries", "title": "Berries", "start_index": 18, "end_index": 24}


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n\n".join(part.get("text", "") for part in content)


def report(body, messages):
    prompt, *files = text_of(messages[-1]).split("\n\nFile ")
    earlier = [message for message in messages[:-1] if message.get("role") in ("user", "assistant")]
    names = {one["call_id"]: one["name"] for one in messages if one.get("type") == "function_call"}
    seen = {
        "prompt": prompt,
        "history": [text_of(one) if one["role"] == "user" else text_of(one)[:12] for one in earlier],
        "instructions": body.get("instructions")
        or [text_of(m) for m in messages if m.get("role") == "system"],
        "results": [
            (names[one["call_id"]], one["output"])
            for one in messages
            if one.get("type") == "function_call_output"
        ],
        "vars": body.get("metadata"),
        "extra": body.get("topic"),
        "files": files,
        "user": body.get("user"),
        "response": body.get("id"),
    }
    return json.dumps({key: value for key, value in seen.items() if value})


def check_calls(messages):
    calls = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    calls += [one["call_id"] for one in messages if one.get("type") == "function_call"]
    outputs = [one.get("tool_call_id") or one["call_id"] for one in messages if is_output(one)]
    if calls != outputs:
        raise web.HTTPBadRequest(text=f"the calls {calls} do not match the outputs {outputs}")


def is_output(message):
    return message.get("role") == "tool" or message.get("type") == "function_call_output"


async def script(body, messages):
    """Gives (kind, value), where the kind is text, reasoning, item, call, source, image or error."""
    last = messages[-1]
    word, _, rest = text_of(last).partition(" ")
    if last.get("type") == "mcp_approval_response":
        asked = [one["id"] for one in messages if one.get("type") == "mcp_approval_request"]
        if last["approval_request_id"] not in asked:
            yield "error", "no such approval request"
        yield "text", "refunded 5" if last["approve"] else f"not done: {last.get('reason')}"
    elif is_output(last):
        yield "text", f"It is in {last.get('output') or last['content']}"
    elif word == "locate":
        yield (
            "call",
            {
                "name": body["tools"][0].get("function", body["tools"][0])["name"],
                "arguments": '{"order":"1001"}',
            },
        )
    elif word == "order":
        has_schema = "days" in json.dumps(body.get("response_format") or body.get("text"))
        yield "text", '{"item": "lamp", "days": 2}' if has_schema else "A lamp, in two days."
    elif word == "cite":
        yield "text", "Blåbær 🫐 keep for a week."
        yield "source", SOURCE
    elif word == "report":
        yield "image", "bGFtcCwy"
    elif word == "tool":
        call = {"name": "weather", "arguments": '{"city":"Oslo"}', "output": "sunny"}
        yield "item", {"type": "mcp_call", "server_label": "shop", **call}
        yield "text", "It is sunny"
    elif word == "pause":
        call = {"name": "refund", "arguments": '{"amount":5}'}
        yield "item", {"type": "mcp_approval_request", "server_label": "shop", **call}
    elif word == "think":
        yield "reasoning", "Let me think."
        yield "text", "42"
    elif word == "fail":
        yield "text", "Starting "
        yield "error", "scripted failure"
    elif word == "slow":
        yield "text", "tick "
        try:
            print("slow: waiting", flush=True)
            await asyncio.sleep(int(rest) if rest.isdigit() else 6)
        except asyncio.CancelledError:
            print("slow: cancelled", flush=True)
            raise
        yield "text", "tock"
    elif word == "unicode":
        yield "text", "a\u2028b\u0085c"
    else:
        yield "text", "saw "
        yield "text", report(body, messages)


async def streamed(request, events):
    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await reply.prepare(request)
    async for event in events:
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        await reply.write(f"data: {data}\n\n".encode())
    return reply


async def chunks(body):
    async for kind, value in script(body, body["messages"]):
        if kind == "error":
            yield {"error": {"message": value}}
            return
        delta = {
            "text": {"content": value},
            "reasoning": {"reasoning_content": value},
            "call": {"tool_calls": [{"index": 0, "id": "call_0", "type": "function", "function": value}]},
            "source": {"annotations": [{"type": "url_citation", "url_citation": value}]},
            "image": {
                "images": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{value}"}}]
            },
        }[kind]
        yield {"id": "chatcmpl-scripted", "choices": [{"index": 0, "delta": delta}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    yield {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 7}}
    yield "[DONE]"


async def response_events(body, messages):
    """As sloppy as real servers are: no parts, indexes or sequence numbers, and no message until the end."""
    response, output, text = {"id": f"resp_{uuid.uuid4().hex}"}, [], ""
    yield {"type": "response.created", "response": response}
    async for kind, value in script(body | response if body.get("store") else body, messages):
        if kind == "error":
            yield {"type": "response.failed", "response": {**response, "error": {"message": value}}}
            return
        if kind == "call":
            kind, value = "item", {"type": "function_call", "call_id": "call_0", **value}
        elif kind == "image":
            kind, value = "item", {"type": "image_generation_call", "result": value}
        if kind == "source":
            annotation = {"type": "url_citation", **value}
            yield {"type": "response.output_text.annotation.added", "annotation": annotation}
        elif kind == "item":
            output.append({"id": uuid.uuid4().hex, **value})
            yield {"type": "response.output_item.done", "item": output[-1]}
        elif kind == "reasoning":
            yield {"type": "response.reasoning_summary_text.delta", "delta": value}
        else:
            text += value
            yield {"type": "response.output_text.delta", "delta": value}
    output.append(
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    )
    if body.get("store", True):
        STORED[response["id"]] = messages + output
    response |= {"status": "completed", "output": output, "usage": {"input_tokens": 11, "output_tokens": 7}}
    yield {"type": "response.completed", "response": response}


async def chat_completions(request):
    body = await request.json()
    check_calls(body["messages"])
    return await streamed(request, chunks(body))


async def responses(request):
    body = await request.json()
    previous = body.get("previous_response_id")
    if previous and previous not in STORED:
        message = f"Previous response with id '{previous}' not found."
        return web.json_response(
            {"error": {"code": "previous_response_not_found", "message": message}}, status=400
        )
    messages = STORED.get(previous, []) + body["input"]
    check_calls(messages)
    return await streamed(request, response_events(body, messages))


async def stored(request):
    find = STORED.pop if request.method == "DELETE" else STORED.get
    return web.Response(status=200 if find(request.match_info["id"], None) else 404)


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 27)
    app.add_routes([web.post("/v1/chat/completions", chat_completions), web.post("/v1/responses", responses)])
    app.router.add_route("*", "/v1/responses/{id}", stored)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True, shutdown_timeout=0.1)
