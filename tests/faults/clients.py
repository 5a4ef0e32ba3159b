"""End users who talk, fork, cancel, delete, stall and vanish, and note what they were told."""

import asyncio
import base64
import contextlib
import json
import random
import time

import aiohttp

from tests.faults.engine import BAD_ENDINGS
from tests.faults.record import Script, Stored, Turn, mark_of, names_in

SECRET = "sk-faults-0123456789"
ENDS = ("completed", "cancelled", "failed")
EXCUSED = {(503, "store_unavailable"), (503, "shutting_down"), (409, "thread_busy")}
MANNERS = {"plain": 25, "stream": 40, "cancel": 10, "delete": 4, "vanish": 12, "half_request": 2, "stall": 1}
LONGEST_CONVERSATION = 12
PATIENCE_SECONDS = 120


class User:
    """Sends one turn at a time, each request to any replica."""

    def __init__(self, number, seed, record, replicas, http, turns_taken=0):
        self.name = f"u{number}"
        self._random = random.Random(f"{seed} {number}")
        self._record, self._replicas, self._http = record, replicas, http
        self._count = turns_taken
        self._conversation = []

    async def live(self, stop):
        while not stop.is_set():
            await self._take_turn()
            await self.between_turns()

    async def between_turns(self):
        if self._conversation and self._random.random() < 0.06:
            await self._delete(self._conversation.pop(self._random.randrange(len(self._conversation))))
        await asyncio.sleep(self._random.uniform(0, 0.2))

    async def go_on_with(self, thread_id):
        turn = self._new_turn(Script())
        await self._create(turn, {}, {"x-thread-id": thread_id})
        return turn

    async def read_back(self, response_id):
        url = f"{self._replicas[0].url}/agent/a/responses/{response_id}"
        async with self._http.get(url, params={"user": self.name}) as reply:
            if reply.status == 404:
                return None
            response = await reply.json()
        async with self._http.get(url, params={"user": f"{self.name}0"}) as reply:
            others_can_read = reply.status != 404
        url = f"{self._replicas[-1].url}/api/agents/a/v1/responses/{response_id}/input_items"
        async with self._http.get(url, params={"user": self.name}) as reply:
            items = (await reply.json())["data"]
        held = [(item["role"], name) for item in items for name in set(names_in(_text([item])))]
        return Stored(response["status"], _text(response["output"]), held, others_can_read)

    async def _take_turn(self):
        pick = self._random
        (manner,) = pick.choices(list(MANNERS), list(MANNERS.values()))
        if manner == "half_request":
            return await self._send_half_a_request()
        if manner == "stall":  # the reply is more than the sockets between us can hold
            turn = self._new_turn(Script(words=128, padding=8192))
            return await self._create(turn, {"stream": True}, {}, manner)
        ending = pick.choice(BAD_ENDINGS) if pick.random() < 0.12 else "done"
        turn = self._new_turn(Script(ending, pick.randint(1, 20), pick.choice((0, 0, 0.01, 0.03, 0.15))))
        body, headers = {"stream": manner != "plain", **self._more_to_store(turn)}, {}
        if len(self._conversation) >= pick.randint(2, LONGEST_CONVERSATION):
            self._conversation = []
        if self._conversation:
            forks = pick.random() < 0.2
            before = pick.choice(self._conversation) if forks else self._conversation[-1]
            turn.follows = before.name
            if forks or pick.random() < 0.5:
                body["previous_response_id"] = before.response_id
            else:
                headers["x-thread-id"] = before.thread_id
        # Only a request with a key may be sent again when its fate is unknown.
        if pick.random() < 0.5:
            headers["idempotency-key"] = turn.name
        await self._create(turn, body, headers, manner)
        for _ in range(3):
            if not turn.status and not turn.delete_sent:
                await asyncio.sleep(0.3)
                if turn.response_id:
                    await self._resume(turn)
                elif "idempotency-key" in headers:
                    await self._create(turn, body, headers)
        if turn.status == "completed" and not turn.delete_sent:
            self._conversation.append(turn)
        return None

    def _more_to_store(self, turn):
        """Some turns have their mark in a file, or in what later turns inherit."""
        mark, draw = mark_of(turn.name), self._random.random()
        said = {"role": "user", "content": [{"type": "input_text", "text": f"{turn.name} {mark}"}]}
        if draw < 0.1:
            return {"input": [{"role": "system", "content": mark}, said]}
        if draw < 0.2:
            data = base64.b64encode(mark.encode()).decode()
            said["content"].append({"type": "input_file", "filename": f"{mark}.txt", "file_data": data})
            return {"input": [said]}
        return {"metadata": {"note": mark}} if draw < 0.3 else {}

    def _new_turn(self, script):
        self._count += 1
        turn = Turn(f"{self.name}t{self._count}", script, sent_at=time.monotonic())
        self._record.turns[turn.name] = turn
        self._heard = -1
        return turn

    async def _create(self, turn, body, headers, manner=None):
        body = {"model": "a", "input": f"{turn.name} {mark_of(turn.name)}", "user": self.name, **body}
        replica = self._random.choice(self._replicas)
        replica.open_turns += 1
        with self._braving_faults(turn):
            async with self._http.post(
                f"{replica.url}/agent/a/responses", json=body, headers=headers
            ) as reply:
                turn.response_id = reply.headers.get("x-response-id")
                turn.thread_id = reply.headers.get("x-thread-id")
                if reply.content_type == "text/event-stream":
                    await self._listen(turn, reply, manner)
                else:
                    await self._note(turn, reply)
        replica.open_turns -= 1

    async def _resume(self, turn):
        """A turn whose replica died ends only with its lease, and not each user waits for that."""
        with self._braving_faults(turn), contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._random.choice((1, 1, 1, 1, 1, 1, 1, 15))):
                async with self._request("GET", turn, starting_after=self._heard) as reply:
                    await (self._listen(turn, reply) if reply.ok else self._note(turn, reply))

    async def _listen(self, turn, reply, manner=None):
        act_at = self._random.randint(0, turn.script.words + 3)
        rest = b""
        async for chunk in reply.content.iter_any():
            *frames, rest = (rest + chunk).split(b"\n\n")
            for frame in frames:
                if frame.startswith(b"event:"):
                    self._hear(turn, json.loads(frame.partition(b"\ndata: ")[2]))
            if manner and self._heard >= act_at and not turn.status:
                if manner == "vanish":
                    return reply.close()
                await self._act(turn, manner)
                manner = None
        if not turn.status:
            self._record.surprises.append(f"the stream of {turn.name} ended in good order, with no end")
        return None

    async def _act(self, turn, manner):
        if manner == "stall":
            await asyncio.sleep(self._random.uniform(1, 4))
        elif manner == "delete":
            await self._delete(turn)
        elif manner == "cancel":
            with self._braving_faults(turn):
                async with self._request("POST", turn, "/cancel") as reply:
                    await self._note(turn, reply)

    def _hear(self, turn, event):
        if event["sequence_number"] != self._heard + 1:
            self._record.surprises.append(
                f"{turn.name}: event {event['sequence_number']} after {self._heard}"
            )
        self._heard = event["sequence_number"]
        if event["type"] == "response.output_text.delta":
            turn.deltas += event["delta"]
        elif event["type"] == "error":
            turn.code = event["code"]
        elif event.get("response", {}).get("status") in ENDS:
            self._told(turn, event["response"])
            if turn.status == "completed" and turn.deltas != turn.text:
                self._record.surprises.append(f"the deltas of {turn.name} do not join to its text")

    def _told(self, turn, response):
        if turn.status not in (None, response["status"]) and turn.code != "store_unavailable":
            self._record.surprises.append(f"{turn.name} was {turn.status}, and then {response['status']}")
        turn.status, turn.text = response["status"], _text(response["output"])

    async def _note(self, turn, reply):
        body = await reply.json()
        turn.refused |= reply.status == 503
        if reply.ok:
            self._told(turn, body)
        elif reply.status == 424:
            turn.status, turn.code = "failed", body["error"]["code"]
        elif (reply.status, body["error"]["code"]) not in EXCUSED:
            self._record.surprises.append(f"{reply.method} for {turn.name} got {reply.status} {body}")

    async def _delete(self, turn):
        turn.delete_sent = True
        with self._braving_faults(turn):
            async with self._request("DELETE", turn) as reply:
                # A delete whose commit lost its answer is run again, and then finds nothing.
                if reply.ok or (reply.status == 404 and self._record.over_network):
                    turn.deleted_at = time.monotonic()
                else:
                    await self._note(turn, reply)

    async def _send_half_a_request(self):
        with contextlib.suppress(OSError):
            _, writer = await asyncio.open_connection("127.0.0.1", self._random.choice(self._replicas).port)
            head = f"POST /v1/responses HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {SECRET}\r\n"
            writer.write(f'{head}content-length: 99\r\n\r\n{{"input":'.encode())
            await asyncio.sleep(0.1)
            writer.transport.abort()

    def _request(self, method, turn, path="", **query):
        url = f"{self._random.choice(self._replicas).url}/agent/a/responses/{turn.response_id}{path}"
        return self._http.request(method, url, params={"user": self.name, **query})

    @contextlib.contextmanager
    def _braving_faults(self, turn):
        try:
            yield
        except aiohttp.SocketTimeoutError:
            self._record.surprises.append(f"a request for {turn.name} hung")
        except aiohttp.ClientError:
            pass


def http_client():
    return aiohttp.ClientSession(
        headers={"authorization": f"Bearer {SECRET}"},
        timeout=aiohttp.ClientTimeout(sock_read=PATIENCE_SECONDS),
    )


def _text(items):
    return "".join(part.get("text", "") for item in items for part in item["content"])
