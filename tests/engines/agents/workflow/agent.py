"""Scripted engine for the workflow protocol, on aiohttp alone. Usage: python agent.py PORT

The scripts are those of the conformance suite.
"""

import asyncio
import base64
import json
import sys
import uuid

from aiohttp import web

SESSIONS = web.AppKey("sessions", dict)


def text(delta):
    return {"type": "text", "delta": delta}


BEYOND_TEXT = {
    "locate": [{"type": "function_call", "id": "call_1", "name": "locate", "arguments": {"order": "1001"}}],
    "order": [text("Here it is."), {"type": "data", "value": {"item": "lamp", "days": 2}}],
    "cite": [
        text("Blåbær 🫐 keep for a week."),
        {"type": "citation", "url": "https://example.com/berries", "start": 18, "end": 24},
    ],
    "report": [{"type": "file", "filename": "report.csv", "media_type": "text/csv", "data": "bGFtcCwy"}],
    "steps": [{"type": "progress", "text": "Searching"}, text("Found it")],
}


def report(body, history):
    return {
        "prompt": body["input"]["user_prompt"],
        "history": [entry["text"][: None if entry["role"] == "user" else 12] for entry in history],
        "instructions": body["instructions"],
        "vars": body["vars"].get("tenant"),
        "extra": body["input"].get("topic"),
        "files": [base64.b64decode(file["data"]).decode(errors="replace") for file in body["attachments"]],
        "user": body["user"] and f"{body['key']}/{body['user']}",
    }


async def script(body, history):
    word, _, rest = body["input"]["user_prompt"].partition(" ")
    if resume := body.get("resume"):
        yield text("refunded 5" if resume["approve"] else f"not refunded: {resume['text']}")
    elif results := body.get("tool_results"):
        yield text(f"It is in {results[0]['output']}")
    elif word in BEYOND_TEXT:
        for event in BEYOND_TEXT[word]:
            yield event
    elif word == "tool":
        yield {"type": "tool_call", "id": "call_1", "name": "weather", "arguments": {"city": "Oslo"}}
        yield {"type": "tool_result", "id": "call_1", "output": "sunny"}
        yield text("It is sunny")
    elif word == "think":
        yield {"type": "reasoning", "delta": "Let me think."}
        yield text("42")
    elif word == "fail":
        yield text("Starting ")
        yield {"type": "error", "message": "scripted failure"}
    elif word == "pause":
        yield {"type": "pause", "id": uuid.uuid4().hex, "name": "refund", "arguments": {"amount": 5}}
    elif word == "slow":
        yield text("tick ")
        try:
            print("slow: waiting", flush=True)
            await asyncio.sleep(int(rest))
        except asyncio.CancelledError:
            print("slow: cancelled", flush=True)
            raise
        yield text("tock")
    elif word == "unicode":
        yield text("a\u2028b\u0085c")
    else:
        yield text("saw ")
        yield text(json.dumps(report(body, history)))


async def run(request):
    body, sessions = await request.json(), request.app[SESSIONS]
    session = body["input"]["session_id"]
    if session is None:
        session = uuid.uuid4().hex
        sessions[session] = []
    elif session not in sessions:
        raise web.HTTPNotFound
    history = sessions[session]
    history += body["history"]
    earlier = list(history)
    answer = {"role": "assistant", "text": ""}
    history += ({"role": "user", "text": body["input"]["user_prompt"]}, answer)

    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await reply.prepare(request)

    async def send(event):
        await reply.write(f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode())

    await send({"type": "session", "id": session})
    async for event in script(body, earlier):
        answer["text"] += event["delta"] if event["type"] == "text" else ""
        await send(event)
    await send({"type": "usage", "input_tokens": 11, "output_tokens": 7})
    await send({"type": "done"})
    return reply


async def delete(request):
    request.app[SESSIONS].pop((await request.json())["session_id"], None)
    return web.Response(status=204)


async def holds(request):
    return web.json_response(request.query["text"] in str(request.app[SESSIONS]))


if __name__ == "__main__":
    app = web.Application()
    app[SESSIONS] = {}
    app.router.add_post("/run", run)
    app.router.add_post("/delete", delete)
    app.router.add_get("/holds", holds)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True)
