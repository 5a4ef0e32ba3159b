"""An order-support agent that speaks the workflow protocol. It is scripted: no model is behind it.

It needs only aiohttp, so it can be copied as the start of an engine of your own: python engine.py 9000
"""

import asyncio
import base64
import json
import re
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aiohttp import web

Event = dict[str, Any]
WORD_SECONDS = 0.02
ORDERS: dict[str, dict[str, Any]] = {
    "1001": {"item": "brass desk lamp", "status": "on its way", "days": 4, "price": 79},
    "1002": {"item": "paper lantern", "status": "being packed", "days": 6, "price": 24},
}
HELP = (
    "I am a scripted demo agent for a lamp shop. Ask me where order 1001 or 1002 is, when it arrives, "
    "for its receipt, for a refund, or about returns. Name a tool that you offer, and I call it. "
    "Say crash to see a failure."
)
RETURNS = "You can return any lamp within 30 days."


@dataclass
class Shopper:
    order: str | None = None

    def hear(self, text: str) -> None:
        if number := re.search(r"\b\d{4}\b", text):
            self.order = number[0]


def answer(request: dict[str, Any], session: Shopper) -> Iterator[Event]:
    """The agent itself. A real one would call a model here."""
    prompt = request["input"]["user_prompt"].lower()
    order = ORDERS.get(session.order or "")
    if resume := request.get("resume"):
        yield from refund(resume, session)
    elif results := request.get("tool_results"):
        yield from say(f"Your tool says: {', '.join(result['output'] for result in results)}")
    elif tool := tool_to_call(request, prompt):
        arguments = arguments_for(tool, session)
        yield {"type": "function_call", "id": uuid.uuid4().hex, "name": tool["name"], "arguments": arguments}
    elif "crash" in prompt:
        yield from say("Let me look that up")
        yield {"type": "error", "message": "the order database is on fire (a scripted failure)"}
    elif files := request["attachments"]:
        listed = (f"{file['filename']} ({len(base64.b64decode(file['data']))} bytes)" for file in files)
        yield from say(f"Thank you, I have {', '.join(listed)}.")
    elif "return" in prompt:
        yield from say(RETURNS)
        page = {"url": "https://lamps.example/returns", "title": "Returns"}
        yield {"type": "citation", **page, "start": RETURNS.index("within"), "end": len(RETURNS) - 1}
    elif session.order is None or not re.search(r"order|where|when|arrive|refund|receipt|\d{4}", prompt):
        yield from say(HELP)
    elif order and "format" in request:
        yield {"type": "data", "value": fitted({"order": session.order, **order}, request["format"])}
    elif order and "receipt" in prompt:
        yield from receipt(session, order)
    elif order and "refund" in prompt:
        yield from say(f"Shall I refund ${order['price']} for order {session.order}?")
        arguments = {"order": session.order, "amount": order["price"]}
        yield {"type": "pause", "id": uuid.uuid4().hex, "name": "refund_order", "arguments": arguments}
    elif order and re.search("when|arrive", prompt):
        plan = request["vars"].get("plan", "free")
        days = order["days"] // 2 if plan == "business" else order["days"]
        yield from say(f"Order {session.order} arrives in {days} days on the {plan} plan.")
    else:
        yield from look_up(session)


def tool_to_call(request: dict[str, Any], prompt: str) -> dict[str, Any] | None:
    """The caller's tool that `tool_choice` asks for, or else one whose name shares a word with the prompt."""
    tools, choice = request.get("tools", []), request.get("tool_choice", "auto")
    if isinstance(choice, dict):
        return next((tool for tool in tools if tool["name"] == choice["name"]), None)
    said = set(re.findall("[a-z]{4,}", prompt))
    named = [
        tool
        for tool in tools
        if (name := tool["name"].lower()) in prompt.split() or said & set(re.findall("[a-z]+", name))
    ]
    candidates = {"none": [], "required": named or tools}.get(choice, named)
    return candidates[0] if candidates else None


def arguments_for(tool: dict[str, Any], session: Shopper) -> dict[str, Any]:
    """A value of the right type for each parameter. Text is the order's number."""
    samples = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}
    parameters = (tool["parameters"] or {}).get("properties")
    kinds = {
        name: str(schema.get("type")) if isinstance(schema, dict) else ""
        for name, schema in (parameters.items() if isinstance(parameters, dict) else ())
    }
    return {name: samples.get(kind, session.order or "1001") for name, kind in kinds.items()}


def look_up(session: Shopper) -> Iterator[Event]:
    call_id, order = uuid.uuid4().hex, ORDERS.get(session.order or "")
    yield {"type": "reasoning", "delta": "The customer asks about an order, so I will look it up."}
    yield {"type": "tool_call", "id": call_id, "name": "find_order", "arguments": {"order": session.order}}
    if order:
        yield {"type": "tool_result", "id": call_id, "output": order}
        yield from say(f"Order {session.order}, a {order['item']}, is {order['status']}.")
    else:
        yield {"type": "tool_result", "id": call_id, "error": "no such order"}
        yield from say(f"I cannot find order {session.order}. Try 1001 or 1002.")


def fitted(facts: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """The facts that the caller's schema names, or all of them."""
    named = wanted.get("schema", {}).get("properties") or facts
    return {name: value for name, value in facts.items() if name in named}


def receipt(session: Shopper, order: dict[str, Any]) -> Iterator[Event]:
    yield {"type": "progress", "text": "Writing the receipt"}
    table = f"order,item,price\n{session.order},{order['item']},{order['price']}\n"
    data = base64.b64encode(table.encode()).decode()
    yield {"type": "file", "filename": f"receipt-{session.order}.csv", "media_type": "text/csv", "data": data}
    yield from say(f"Here is the receipt for order {session.order}.")


def refund(resume: dict[str, Any], session: Shopper) -> Iterator[Event]:
    if resume["approve"]:  # null for words that are neither a yes nor a no
        yield {"type": "tool_result", "id": resume["id"], "output": {"refunded": True}}
        yield from say(f"Done: order {session.order} is refunded.")
    else:
        yield from say(f"All right, order {session.order} is not refunded.")


def say(text: str) -> Iterator[Event]:
    return ({"type": "text", "delta": word} for word in re.findall(r"\S+\s*", text))


def build() -> web.Application:
    sessions: dict[str, Shopper] = {}

    async def run(http: web.Request) -> web.StreamResponse:
        request = await http.json()
        session_id = request["input"]["session_id"]
        if session_id is None:
            session_id = uuid.uuid4().hex
            sessions[session_id] = Shopper()
        elif session_id not in sessions:
            raise web.HTTPNotFound  # the adapter will start a new session, with the whole history
        session = sessions[session_id]
        for message in request["history"]:
            if message["role"] == "user":
                session.hear(message["text"])
        session.hear(request["input"]["user_prompt"])

        reply = web.StreamResponse(headers={"content-type": "application/x-ndjson"})
        await reply.prepare(http)
        events = [{"type": "session", "id": session_id}, *answer(request, session)]
        # With no model there are no tokens, so this engine reports words.
        read, written = len(request["input"]["user_prompt"].split()), sum(e["type"] == "text" for e in events)
        events += ({"type": "usage", "input_tokens": read, "output_tokens": written}, {"type": "done"})
        for event in events:
            await reply.write(json.dumps(event).encode() + b"\n")
            await asyncio.sleep(WORD_SECONDS * (event["type"] == "text"))
        return reply

    async def delete(http: web.Request) -> web.Response:
        sessions.pop((await http.json())["session_id"], None)
        return web.Response(status=204)

    app = web.Application(client_max_size=1 << 30)
    app.router.add_post("/run", run)
    app.router.add_post("/delete", delete)
    return app


if __name__ == "__main__":
    web.run_app(build(), host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True)
