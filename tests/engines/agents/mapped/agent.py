"""Three made-up engines, each with a wire format of its own. Usage: python agent.py PORT

/jobs starts a job and streams growing snapshots, /desks is polled, and /ask is the engine of the guide.
The scripts are those of the conformance suite.
"""

import asyncio
import json
import re
import sys
import uuid
from dataclasses import dataclass, field

from aiohttp import web

routes = web.RouteTableDef()
SESSIONS, RUNS, BLOBS = {}, {}, {}


@dataclass
class Run:
    session: str
    state: str = "running"
    answer: str = ""
    thinking: str = ""
    steps: list = field(default_factory=list)
    doing: str | None = None
    outcome: dict = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task | None = None

    async def update(self, **changes):
        vars(self).update(changes)
        self.changed.set()
        await asyncio.sleep(0.01)


async def script(run, seen, decision, entry):
    word, _, rest = seen["prompt"].partition(" ")

    async def say(text):
        entry["text"] += text
        await run.update(answer=run.answer + text)

    if decision:
        await say("refunded 5" if decision["granted"] else f"not refunded: {decision['note']}")
    elif seen.get("returned") and not word:
        await say(f"It is in {seen['returned'][0]['value']}")
    elif word == "locate":
        run.outcome["needs"] = [{"ref": 7, "tool": seen["offered"][0]["name"], "input": {"order": "1001"}}]
    elif word == "order":
        await say("Here it is.")
        run.outcome["value"] = dict(zip(seen["shape"]["properties"], ("lamp", 2), strict=True))
    elif word == "cite":
        await say("Blåbær 🫐 keep for a week.")
        run.outcome["sources"] = [{"link": "https://example.com/berries", "span": [18, 24]}]
    elif word == "report":
        BLOBS[blob := uuid.uuid4().hex] = "lamp,2"
        run.outcome["made"] = [{"name": "report.csv", "blob": blob}]
    elif word == "steps":
        await run.update(doing="Searching")
        await say("Found it")
    elif word == "tool":
        for change in ({}, {"input": '{"city": '}, {"input": '{"city": "Oslo"}'}, {"result": "sunny"}):
            await run.update(steps=[{"ref": 1, "tool": "weather", **(run.steps or [{}])[0], **change}])
        await say("It is sunny")
    elif word == "think":
        await run.update(thinking="Let me")
        await run.update(thinking="Let me think.")
        await say("42")
    elif word == "fail":
        await say("Starting ")
        await run.update(state="crashed")
        return
    elif word == "pause":
        await run.update(state="waiting")
        return
    elif word == "slow":
        try:
            await say("tick ")
            print("slow: waiting", flush=True)
            await asyncio.sleep(int(rest))
        except asyncio.CancelledError:
            print("slow: cancelled", flush=True)
            raise
        await say("tock")
    elif word == "unicode":
        await say("a\u2028b\u0085c")
    else:
        await say("saw ")
        await say(json.dumps(seen))
    await run.update(state="finished")


def start(session, seen, unseen=(), decision=None):
    history = SESSIONS.setdefault(session, [])
    history += unseen
    earlier = [entry["text"][: None if entry["role"] == "user" else 12] for entry in history]
    entry = {"role": "assistant", "text": ""}
    history += ({"role": "user", "text": seen["prompt"]}, entry)
    run, id = Run(session), uuid.uuid4().hex
    run.task = asyncio.create_task(
        script(run, seen | {"history": earlier, "session": session}, decision, entry)
    )
    RUNS[id] = run
    return id


def run_of(request):
    if request.match_info["id"] not in RUNS:
        raise web.HTTPNotFound
    return RUNS[request.match_info["id"]]


async def event_stream(request):
    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await reply.prepare(request)

    async def send(name, data):
        await reply.write(f"event: {name}\ndata: {json.dumps(data, ensure_ascii=False)}\n\n".encode())

    return reply, send


@routes.post("/blobs")
async def upload(request):
    BLOBS[id := uuid.uuid4().hex] = (await request.post())["blob"].file.read().decode()
    return web.json_response({"blob": {"ref": id}}, status=201)


@routes.get("/blobs/{id}")
async def download(request):
    return web.Response(text=BLOBS[request.match_info["id"]])


@routes.post("/jobs")
async def start_job(request):
    body = await request.json()
    if "conversation" in body and body["conversation"] not in SESSIONS:
        return web.json_response({"fault": "NO_SUCH_CONVERSATION"}, status=409)
    seen = {
        "prompt": body["task"]["say"],
        "instructions": body["briefing"],
        "vars": body["context"].get("tenant"),
        "extra": body["task"].get("topic"),
        "files": [BLOBS[ref] for ref in body["blobs"]],
        "user": request.headers["x-on-behalf-of"],
        **{key: body[key] for key in ("offered", "returned", "shape") if key in body},
    }
    unseen = [
        {"role": "user" if line["human"] else "assistant", "text": line["said"]} for line in body["log"]
    ]
    id = start(body.get("conversation") or uuid.uuid4().hex, seen, unseen, body.get("decision"))
    return web.json_response({"job": {"id": id, "watch": f"/jobs/{id}/events"}}, status=202)


@routes.get("/jobs/{id}/events")
async def watch_job(request):
    run, state = run_of(request), "running"
    reply, send = await event_stream(request)
    while state == "running":
        await run.changed.wait()
        run.changed.clear()
        state = run.state
        await send("snapshot", {key: vars(run)[key] for key in ("answer", "thinking", "steps", "doing")})
    last = {"conversation": run.session, "tokens": [11, 7], **run.outcome}
    if state == "waiting":
        last["ask"] = {"ticket": uuid.uuid4().hex, "action": "refund", "details": {"amount": 5}}
    await send(state, {"reason": "scripted failure"} if state == "crashed" else last)
    return reply


@routes.delete("/jobs/{id}")
@routes.post("/tickets/{id}/withdraw")
async def stop(request):
    run_of(request).task.cancel()
    await run_of(request).update(state="crashed")
    return web.Response(status=204)


@routes.post("/desks/{desk}/tickets")
async def open_ticket(request):
    desk, form = request.match_info["desk"], await request.post()
    seen = {
        "prompt": re.sub(r"(<assistant>.{12}).*", r"\1", form["question"]),
        "instructions": form.get("policy"),
        "files": [file.file.read().decode() for file in form.getall("enclosure", [])],
    }
    if form["first"] == "false" and desk not in SESSIONS:
        return web.json_response({"state": "NO_DESK"})
    headers = {"location": f"/tickets/{start(desk, seen)}"}
    return web.json_response({"state": "QUEUED"}, status=202, headers=headers)


@routes.get("/tickets/{id}")
async def poll_ticket(request):
    run = run_of(request)
    state = {"running": "OPEN", "finished": "SOLVED"}.get(run.state, "REJECTED")
    work = json.dumps({"draft": run.answer, "lookups": run.steps})
    ticket = {"work": work, "state": state, "billed": {"in": "11", "out": "7"}}
    ticket |= {"why": "scripted failure"} if state == "REJECTED" else {}
    return web.Response(text=json.dumps(ticket, ensure_ascii=False), content_type="application/json")


@routes.post("/ask")
async def ask(request):
    body = await request.json()
    chat = body.get("chat") or f"c-{len(SESSIONS) + 1}"
    if "chat" in body and chat not in SESSIONS:
        return web.json_response({"error": "unknown chat"}, status=404)
    SESSIONS[chat] = []
    reply, send = await event_stream(request)
    await send("opened", {"chat": chat, "run": f"r-{uuid.uuid4().hex[:4]}"})
    if str(body["question"]).startswith("Refund"):
        await send("confirm", {"asks": [{"ticket": "t-1", "action": "refund", "details": {"order": 1001}}]})
        return reply
    await send("piece", {"say": "Hello, "})
    await send("progress", {"percent": 50})
    await send("piece", {"say": "Ada."})
    if body["question"] == "fail":
        await send("closed", {"ok": False, "why": "the model is overloaded"})
    else:
        await send("closed", {"ok": True, "cost": {"read": 11, "written": 7}})
    return reply


@routes.post("/runs/{id}/decide")
async def decide(request):
    allowed = (await request.json())["allow"] == ["t-1"]
    print(f"refund: {'made' if allowed else 'withheld'}", flush=True)
    reply, send = await event_stream(request)
    await send("piece", {"say": "Refunded." if allowed else "Not refunded."})
    await send("closed", {"ok": True, "cost": {"read": 11, "written": 7}})
    return reply


@routes.delete("/chats/{id}")
async def forget(request):
    print(f"forgotten: {request.match_info['id']}", flush=True)
    return web.Response(status=204)


@routes.get("/pictures/logo")
async def picture(request):
    return web.Response(body=b"\x89PNGpixels", content_type="image/png")


@routes.post("/runs/{id}/stop")
async def stop_asking(request):
    return web.Response(status=204)


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(routes)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True)
