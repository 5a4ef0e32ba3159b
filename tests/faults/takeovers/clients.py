"""People who hold short conversations through nginx, and note each call and what it told them."""

import asyncio
import contextlib
import json
import random
import time

import aiohttp

from tests.faults.takeovers.agents.script import Script
from tests.faults.takeovers.record import Answer, Call, Turn

KINDS = {"plain": 5, "tool": 3, "ask": 2}
# Some outlast a drain, and some the lease of a process that is killed.
TURN_SECONDS = {0.2: 3, 1: 3, 4: 3, 12: 1}
LONGEST_CONVERSATION = 4
RETRIES = 5
PATIENCE_SECONDS = 120
ENDS = ("response.completed", "response.failed", "response.incomplete")


class Person:
    """Never retries in a deploy. Among kills it mostly does, as an SDK or with an idempotency key."""

    def __init__(self, seed, record, http, url, engines, conversations, *, among_kills):
        self._random = random.Random(seed)
        self._record, self._http, self._url, self._engines = record, http, f"{url}/v1/responses", engines
        self._conversations, self._among_kills = conversations, among_kills

    async def live(self, stop):
        while not stop.is_set():
            await self._converse(f"c{next(self._conversations)}", self._random.choice(self._engines), stop)

    async def _converse(self, user, engine, stop):
        pick, before = self._random, None
        for number in range(pick.randint(1, LONGEST_CONVERSATION)):
            await asyncio.sleep(pick.uniform(0, 0.5))
            if stop.is_set():
                return
            if before and before.seen.approvals:
                script, (asked, *_) = before.script.approved, before.seen.approvals
                said = [{"type": "mcp_approval_response", "approval_request_id": asked, "approve": True}]
            else:
                script = self._new_script(f"{user}t{number}")
                said = script.prompt
            turn = self._record.turns[script.name] = Turn(script, engine, user, self._among_kills)
            body = {"model": engine, "input": said, "user": user, "stream": pick.random() < 0.6}
            body["metadata"] = {"turn": script.name}
            await self._see_through(
                turn, body | ({"previous_response_id": before.response_id} if before else {})
            )
            if not (turn.seen and turn.seen.status == "completed"):
                return
            before = turn

    def _new_script(self, name):
        pick = self._random
        (kind,), (seconds,) = (
            pick.choices(list(each), list(each.values())) for each in (KINDS, TURN_SECONDS)
        )
        count = pick.randint(4, 20)
        return Script(name, kind, count, round(seconds / count, 3))

    async def _see_through(self, turn, body):
        await self._create(turn, body)
        deadline, can_resume = time.monotonic() + PATIENCE_SECONDS, body["stream"]
        while turn.response_id and not turn.seen:
            if time.monotonic() > deadline:
                self._record.surprises.append(f"{turn} did not end within {PATIENCE_SECONDS} s")
                return
            await asyncio.sleep(self._random.choice((0, 0.3, 1.5)) if can_resume else 0.5)
            can_resume = can_resume and turn.calls[-1].outcome != "events_lost"
            url, query = f"{self._url}/{turn.response_id}", {"user": turn.user}
            if can_resume:
                query |= {"stream": "true", **({"starting_after": turn.numbers[-1]} if turn.numbers else {})}
            await self._call(
                turn, Call("resume" if can_resume else "get", can_resume), "GET", url, params=query
            )

    async def _create(self, turn, body):
        manner = self._random.choice(("never", "sdk", "key")) if self._among_kills else "never"
        for count in range(1 if manner == "never" else 1 + RETRIES):
            await asyncio.sleep(count / 2)
            headers = {
                "sdk": {"x-stainless-retry-count": str(count)},
                "key": {"idempotency-key": turn.script.name},
            }
            call = Call(f"retry ({manner})" if count else "create", body["stream"])
            await self._call(turn, call, "POST", self._url, json=body, headers=headers.get(manner))
            if turn.response_id:
                return

    async def _call(self, turn, call, method, url, **request):
        began = time.monotonic()
        turn.calls.append(call)
        try:
            async with self._http.request(method, url, **request) as reply:
                turn.response_id = reply.headers.get("x-response-id", turn.response_id)
                if reply.content_type == "text/event-stream":
                    call.outcome = await _listen(turn, reply)
                else:
                    call.outcome = await _read(turn, reply)
        except aiohttp.ClientError as error:
            call.outcome = type(error).__name__
            if isinstance(error, aiohttp.SocketTimeoutError):
                self._record.surprises.append(f"a request hung for {turn}")
        call.seconds = time.monotonic() - began


async def _read(turn, reply):
    if reply.status != 200:
        with contextlib.suppress(aiohttp.ContentTypeError):
            return f"{reply.status} {(await reply.json())['error']['code']}"
        return str(reply.status)
    if (answer := answer_in(await reply.json())).status != "in_progress":
        turn.seen = answer
    return "ok"


async def _listen(turn, reply):
    error = None
    async for line in reply.content:
        if not (line.startswith(b"data: {") and line.endswith(b"\n")):
            continue
        event = json.loads(line.removeprefix(b"data: "))
        if event["type"] == "error":
            error = event["code"]
        elif not error:
            turn.numbers.append(event["sequence_number"])
        if event["type"] == "response.output_text.delta":
            turn.deltas += event["delta"]
        elif event["type"] in ENDS:
            turn.seen = answer_in(event["response"])
            turn.is_streamed_to_end = turn.seen.status == "completed"
    return error or ("ok" if turn.seen else "a stream with no end")


def answer_in(response):
    def items(kind):
        return [item for item in response["output"] if item["type"] == kind]

    return Answer(
        response["status"],
        "".join(part["text"] for item in items("message") for part in item["content"]),
        [item["output"] or "" for item in items("mcp_call") if item["name"] == "look_up"],
        [item["id"] for item in items("mcp_approval_request")],
    )
