"""The worst legal requests: each takes a default limit to its maximum, or builds on a very long thread.

A case prepares what it needs, and runs each request under `measured`. One is `huge` if it sends, makes or
reads more than `USUAL_MIB`.
"""

import asyncio
import base64
import contextlib
import functools
import gzip
import random

import aiohttp

from adapter.config.limits import MIB, Limits
from adapter.model.ids import item_id
from adapter.wire.reading.body import MOST_VALUES
from benchmarks.drive import WrongReply
from benchmarks.heavy_caller import body_of, drain, event_of, frame_of

LIMITS = Limits()
BODY_MIB, TEXT_MIB = LIMITS.body_bytes // MIB, LIMITS.text_bytes // MIB
# What a body can hold beside its field names.
TEXT_BYTES = LIMITS.text_bytes - 4096
USUAL_MIB = 34  # the largest file, in base64
LONG_THREAD, FORKS, READERS, BODIES = 5000, 600, 8, 12
SMALL_DELTAS = 2_000_000
CHAT_TURNS, BRANCHES, STOPS = 1000, 32, 32


def prose(size, seed=0):
    """Up to 64,000 different words, so that there is much to index, and `lamp` to search for."""
    words = "lamp " + random.Random(seed).randbytes(min(size // 2, 256_000)).hex(" ", 4) + " "
    return (words * (size // len(words) + 1))[:size]


def messages(count, size):
    return [{"role": "user", "content": prose(size, seed)} for seed in range(count)]


def inline(content, count):
    part = {"type": "input_file", "file_data": base64.b64encode(content).decode()}
    return [{"role": "user", "content": [part] * count}]


async def nothing(caller, measured):
    async with measured("Nothing: the machine's own noise"):
        await asyncio.sleep(2)


async def prompt(caller, measured):
    # One wide character makes Python hold each of the others in four bytes.
    body = body_of(prose(TEXT_BYTES) + "💡")
    async with measured(f"A prompt of {TEXT_MIB} MiB"):
        response = await caller.turn(body, engine_gets=TEXT_BYTES)
    async with measured("`input_items` of that prompt"):
        await caller.call("GET", f"/v1/responses/{response}/input_items", TEXT_BYTES)
    async with measured("A search that finds that prompt"):
        await caller.call("GET", "/v1/search?q=lamp", 200)
    async with measured("Deleting that prompt"):
        await caller.call("DELETE", f"/v1/responses/{response}")


async def compressed(caller, measured):
    mib = BODY_MIB - 1
    fits, too_long = (gzip.compress(body_of("ab " * (size // 3))) for size in (TEXT_BYTES, mib * MIB))
    caller.http.headers["content-encoding"] = "gzip"
    async with measured(f"A prompt of {TEXT_MIB} MiB in {len(fits) >> 10} KiB of gzip"):
        await caller.turn(fits, engine_gets=TEXT_BYTES - 3)
    async with measured(f"Ten prompts of {mib} MiB in gzip, which are refused", huge=True):
        if (statuses := {await caller.status_of(too_long) for _ in range(10)}) != {413}:
            raise WrongReply(f"they got {statuses}")


async def short_messages(caller, measured):
    body = body_of(messages(LIMITS.input_items, 40))
    async with measured(f"{LIMITS.input_items:,} short messages"):
        await caller.turn(body, engine_gets=LIMITS.input_items * 40)


async def long_messages(caller, measured):
    count = LIMITS.input_items
    size = TEXT_BYTES // count - 100
    body = body_of(messages(count, size))
    async with measured(f"{count:,} messages that fill {TEXT_MIB} MiB"):
        response = await caller.turn(body, engine_gets=count * size)
    async with measured("A search that finds all those messages"):
        await caller.call("GET", "/v1/search?q=lamp&limit=100", 100 * 100)
    count = count * 9 // 10  # the references take their own bytes too
    seeds = (item_id("msg", response.removeprefix("resp_"), f"in{index}") for index in range(count - 1))
    body = body_of([*({"type": "item_reference", "id": seed} for seed in seeds), *messages(1, 40)])
    async with measured(f"References to {count:,} of those messages"):
        await caller.turn(body, engine_gets=(count - 1) * size)


async def deep_json(caller, measured):
    nest, depth = 0, LIMITS.json_depth - 3
    for _ in range(depth):
        nest = [nest]
    body = body_of("Read this.", extra_fields={"data": [nest] * (MOST_VALUES // (depth + 1) - 1)})
    async with measured(f"{MOST_VALUES:,} JSON values, {LIMITS.json_depth} deep"):
        await caller.turn(body, engine_gets=MOST_VALUES)


async def wide_json(caller, measured):
    count = MOST_VALUES // 2 - 10
    names = random.Random(0).sample(range(1 << 60), count)
    body = body_of("Read this.", extra_fields={"data": {f"{name:x}": 0 for name in names}})
    async with measured(f"A JSON object of {count:,} names"):
        await caller.turn(body, engine_gets=count)


async def system_message(caller, measured):
    body = body_of([{"role": "system", "content": prose(TEXT_BYTES) + "💡"}, *messages(1, 40)])
    async with measured(f"A system message of {TEXT_MIB} MiB"):
        first = last = await caller.turn(body, engine_gets=TEXT_BYTES)
    async with measured("Ten short turns under that message"):
        for _ in range(10):
            last = await caller.turn(body_of("Go on.", previous_response_id=last), engine_gets=TEXT_BYTES)
    async with measured("16 forks under that message at once", huge=True):
        await forks_at_once(caller, first, 16)


async def forks_at_once(caller, parent, count):
    """A full key refuses some."""
    bodies = (body_of(f"Fork {number}", previous_response_id=parent) for number in range(count))
    statuses = await asyncio.gather(*map(caller.status_of, bodies))
    if 200 not in statuses or not set(statuses) <= {200, 429, 503}:
        raise WrongReply(f"the forks got {statuses}")


async def memo(caller, measured):
    size = LIMITS.upstream_event_bytes - 4096
    caller.answer = [frame_of("STATE_SNAPSHOT", snapshot={"notes": prose(size)})]
    async with measured(f"An agent's state of {round(size / MIB)} MiB"):
        last = await caller.turn(body_of("Note this.", model="graph"))
    caller.answer = []
    async with measured("Ten short turns with that state"):
        for _ in range(10):
            last = await caller.turn(
                body_of("On.", model="graph", previous_response_id=last), engine_gets=size
            )


async def endless_call(caller, measured):
    arguments = frame_of("TOOL_CALL_ARGS", toolCallId="c", delta=prose(MIB))
    caller.answer = [frame_of("TOOL_CALL_START", toolCallId="c", toolCallName="find"), *[arguments] * 4096]
    async with measured("A tool call whose arguments never end", huge=True):
        if (status := await caller.status_of(body_of("Find it.", model="graph"))) != 424:
            raise WrongReply(f"it got {status}")


async def large_history(caller, measured):
    turns = LIMITS.memory_bounds[2] // LIMITS.text_bytes - 1
    earlier = last = None
    for _ in range(turns + 1):
        earlier, last = last, await caller.say("lamp " * (TEXT_BYTES // 5), last)
    async with measured(f"A fork of a thread of {turns * TEXT_MIB} MiB", huge=True):
        await caller.turn(body_of("Again.", previous_response_id=earlier), engine_gets=turns * TEXT_BYTES)
    async with measured("8 such forks at once", huge=True):
        await forks_at_once(caller, earlier, 8)


async def files(caller, measured):
    count, size = LIMITS.attachments, LIMITS.attachment_bytes
    content = random.Random(0).randbytes(size)
    body = body_of(inline(content, 1))
    async with measured(f"An inline file of {size // MIB} MiB"):
        await caller.turn(body, engine_gets=size)
    async with measured(f"{count} uploads of {size // MIB} MiB at once", huge=True):
        ids = await asyncio.gather(*(caller.upload(content) for _ in range(count)))
    async with measured("A turn with those files", huge=True):
        await caller.turn(body_of("Read these.", attachments=ids), engine_gets=count * size)
    share = (LIMITS.body_bytes - 4096) // count * 3 // 4
    body = body_of(inline(content[:share], count))
    async with measured(f"{count} inline files that fill {BODY_MIB} MiB", huge=True):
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

    async with measured(f"{BODIES} bodies of {BODY_MIB} MiB at once, which never end", huge=True):
        await asyncio.gather(*(send() for _ in range(BODIES)))


async def small_deltas(caller, measured):
    caller.answer = [event_of("a ") * 1000] * (SMALL_DELTAS // 1000)
    async with measured(f"An answer of {SMALL_DELTAS:,} two-byte deltas"):
        await caller.turn(body_of("Go on.", stream=True), caller_gets=2 * SMALL_DELTAS)


async def usual_answer(caller, measured):
    await answer_of(USUAL_MIB, 3, caller, measured)


async def answer(caller, measured):
    await answer_of(LIMITS.output_bytes // MIB, 4, caller, functools.partial(measured, huge=True))


async def answer_of(mib, count, caller, measured):
    size = mib * MIB // count - 4096
    caller.answer = [event_of(prose(size) + "💡")] * count
    async with measured(f"An answer of {mib} MiB in {count} deltas"):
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


async def chat_branches(caller, measured):
    answered = {"role": "assistant", "content": "Read."}
    caller.http.headers["x-chat"] = "long"
    ids, past = [None], []
    for number in range(CHAT_TURNS):
        ids.append(await caller.say(said := prose(200, number), ids[-1]))
        past += [{"role": "user", "content": said}, answered]
    for number in range(1, BRANCHES):
        await caller.say(f"Edit {number}", ids[-1 - number])
    async with measured(f"Ten messages of a chat of {CHAT_TURNS:,} turns and {BRANCHES} branches"):
        for number in range(10):
            past.append({"role": "user", "content": f"Question {number}"})
            await caller.turn(body_of(past[-21:]))
            past.append(answered)


async def stuck_stops(caller, measured):
    async def stop(reply):
        with contextlib.closing(reply):
            await caller.call("POST", f"/v1/responses/{reply.headers['x-response-id']}/cancel")

    body = body_of("Wait.", model="stuck", stream=True)
    replies = [await caller.http.post("/v1/responses", data=body) for _ in range(STOPS)]
    for _ in replies:
        await caller.stuck_calls.acquire()
    async with measured(f"{STOPS} Stops at once, whose cancel calls hang"):
        await asyncio.gather(*map(stop, replies))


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
        compressed,
        short_messages,
        long_messages,
        deep_json,
        wide_json,
        system_message,
        memo,
        endless_call,
        large_history,
        files,
        stalled_bodies,
        small_deltas,
        usual_answer,
        answer,
        forks,
        chat_branches,
        stuck_stops,
        long_thread,
    )
}
