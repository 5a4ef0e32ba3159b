"""The worst legal requests: each takes a default limit to its maximum, or builds on a very long thread.

A case prepares what it needs, and runs each request under `measured`.
"""

import asyncio
import base64
import contextlib
import random

import aiohttp

from adapter.config.limits import MIB, Limits
from adapter.model.ids import item_id
from adapter.wire.reading.body import MOST_VALUES
from benchmarks.heavy_caller import body_of, drain, event_of

LIMITS = Limits()
BODY_MIB = LIMITS.body_bytes // MIB
# What a body can hold beside its field names.
TEXT_BYTES = LIMITS.body_bytes - 4096
LONG_THREAD, FORKS, READERS, BODIES = 5000, 600, 8, 12
SMALL_DELTAS = 2_000_000


def prose(size, seed=0):
    """Up to 64,000 different words, so that there is much to index, and `lamp` to search for."""
    words = "lamp " + random.Random(seed).randbytes(min(size // 2, 256_000)).hex(" ", 4) + " "
    return (words * (size // len(words) + 1))[:size]


def messages(count, size):
    return [{"role": "user", "content": prose(size, seed)} for seed in range(count)]


async def nothing(caller, measured):
    async with measured("Nothing: the machine's own noise"):
        await asyncio.sleep(2)


async def prompt(caller, measured):
    # One wide character makes Python hold each of the others in four bytes.
    body = body_of(prose(TEXT_BYTES) + "💡")
    async with measured(f"A prompt of {BODY_MIB} MiB"):
        response = await caller.turn(body, engine_gets=TEXT_BYTES)
    async with measured("`input_items` of that prompt"):
        await caller.call("GET", f"/v1/responses/{response}/input_items", TEXT_BYTES)
    async with measured("A search that finds that prompt"):
        await caller.call("GET", "/v1/search?q=lamp", 200)
    async with measured("Deleting that prompt"):
        await caller.call("DELETE", f"/v1/responses/{response}")


async def short_messages(caller, measured):
    body = body_of(messages(LIMITS.input_items, 40))
    async with measured(f"{LIMITS.input_items:,} short messages"):
        await caller.turn(body, engine_gets=LIMITS.input_items * 40)


async def long_messages(caller, measured):
    count = LIMITS.input_items
    size = TEXT_BYTES // count - 100
    body = body_of(messages(count, size))
    async with measured(f"{count:,} messages that fill {BODY_MIB} MiB"):
        response = await caller.turn(body, engine_gets=count * size)
    async with measured("A search that finds all those messages"):
        await caller.call("GET", "/v1/search?q=lamp&limit=100", 100 * 100)
    seeds = (item_id("msg", response.removeprefix("resp_"), f"in{index}") for index in range(count - 1))
    body = body_of([*({"type": "item_reference", "id": seed} for seed in seeds), *messages(1, 40)])
    async with measured("A reference to each of those messages"):
        await caller.turn(body, engine_gets=(count - 1) * size)


async def deep_json(caller, measured):
    nest, depth = 0, LIMITS.json_depth - 3
    for _ in range(depth):
        nest = [nest]
    body = body_of("Read this.", extra_fields={"data": [nest] * (MOST_VALUES // (depth + 1) - 1)})
    async with measured(f"{MOST_VALUES:,} JSON values, {LIMITS.json_depth} deep"):
        await caller.turn(body, engine_gets=MOST_VALUES)


async def files(caller, measured):
    count, size = LIMITS.attachments, LIMITS.attachment_bytes
    content = random.Random(0).randbytes(size)
    async with measured(f"{count} uploads of {size // MIB} MiB at once"):
        ids = await asyncio.gather(*(caller.upload(content) for _ in range(count)))
    async with measured("A turn with those files"):
        await caller.turn(body_of("Read these.", attachments=ids), engine_gets=count * size)
    share = TEXT_BYTES // count * 3 // 4
    part = {"type": "input_file", "file_data": base64.b64encode(content[:share]).decode()}
    body = body_of([{"role": "user", "content": [part] * count}])
    async with measured(f"{count} inline files that fill {BODY_MIB} MiB"):
        await caller.turn(body, engine_gets=count * share)


async def stalled_bodies(caller, measured):
    async def send():
        async def all_but_the_end():
            for _ in range(BODY_MIB - 1):
                yield b" " * MIB
            await asyncio.Future()

        headers = {"content-length": str(LIMITS.body_bytes)}
        with contextlib.suppress(TimeoutError, aiohttp.ClientError):  # a full process refuses some
            async with asyncio.timeout(3):
                await caller.http.post("/v1/responses", data=all_but_the_end(), headers=headers)

    async with measured(f"{BODIES} bodies of {BODY_MIB} MiB at once, which never end"):
        await asyncio.gather(*(send() for _ in range(BODIES)))


async def small_deltas(caller, measured):
    caller.answer = [event_of("a ") * 1000] * (SMALL_DELTAS // 1000)
    async with measured(f"An answer of {SMALL_DELTAS:,} two-byte deltas"):
        await caller.turn(body_of("Go on.", stream=True), caller_gets=2 * SMALL_DELTAS)


async def answer(caller, measured):
    size = LIMITS.upstream_event_bytes - 4096
    count = LIMITS.output_bytes // size
    caller.answer = [event_of(prose(size))] * count
    async with measured(f"An answer of {LIMITS.output_bytes // MIB} MiB in {count} deltas"):
        response = await caller.turn(body_of("Go on.", stream=True), caller_gets=count * size)
    async with measured("Reading that answer"):
        await caller.call("GET", f"/v1/responses/{response}", count * size)
    async with measured(f"{READERS} streams of that answer at once, of which all but one stall"):
        path = f"/v1/responses/{response}?stream=true"
        # A full process refuses some of the others.
        replies = [await caller.http.get(path)]
        replies += await asyncio.gather(*(caller.http.get(path) for _ in range(READERS - 1)))
        await drain(replies[0], count * size)
        for reply in replies:
            reply.close()


async def forks(caller, measured):
    caller.answer = [event_of(prose(1000))]
    first = last = await caller.say("Begin.")
    for number in range(FORKS):
        await caller.say(f"Question {number}", last)
        last = await caller.say(f"Question {number}, again", last)
    async with measured(f"Deleting a response under {FORKS} forks"):
        await caller.call("DELETE", f"/v1/responses/{first}")


async def long_thread(caller, measured):
    caller.answer = [event_of(prose(1000))]
    earlier = last = None
    for number in range(LONG_THREAD + 1):
        earlier, last = last, await caller.say(f"Question {number}", last)
    async with measured(f"A fork at turn {LONG_THREAD:,}"):
        await caller.turn(body_of("Again.", previous_response_id=earlier), engine_gets=LONG_THREAD * 1000)
    async with measured("A page of that thread's `input_items`"):
        await caller.call("GET", f"/v1/responses/{last}/input_items?limit=100&order=asc", 50 * 1000)
    async with measured("All of that thread's `input_items`"):
        await caller.call("GET", f"/api/agents/sink/v1/responses/{last}/input_items", LONG_THREAD * 1000)


CASES = {
    case.__name__: case
    for case in (
        nothing,
        prompt,
        short_messages,
        long_messages,
        deep_json,
        files,
        stalled_bodies,
        small_deltas,
        answer,
        forks,
        long_thread,
    )
}
