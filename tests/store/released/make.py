"""Makes the stores that the latest release leaves behind, and notes what that release read from them.

Run it from the root, with the `adapter` command of a checkout of the release:

    .venv/bin/python -m tests.store.released.make REVISION PATH/TO/bin/adapter
"""

import base64
import contextlib
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.store.released.reading import CHAT, HERE, KEYED, TOOLS, USER, config_text, everything, keyed_in
from tests.support.adapter import AdapterProcess
from tests.support.engine import DONE, ScriptedEngine, failure, pause, text, tool
from tests.support.postgres import Postgres
from tests.support.serving import HeldTurn, ask, wait_for_text


def converse(adapter, engine):
    """The ids of all that it made, and the engine's sessions that those began, by name."""
    http, ids, began = adapter.http(), {}, {}

    def turn(name, prompt, *script, after=None, **fields):
        if script:
            engine.script(*script)
        before = set(engine.sessions)
        reply = ask(http, prompt, previous_response_id=ids.get(after), **{"user": USER, **fields})
        ids[name] = reply.headers["x-response-id"]
        began.update((name, session) for session in engine.sessions - before)
        return reply

    upload = http.post("/files", files={"file": ("prices.txt", "Lampe: 40 €".encode())}, data={"user": USER})
    ids["upload"] = upload.json()["id"]
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{base64.b64encode(b'dot').decode()}"}
    opening = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Seeded question", "id": "theirs-1"},
        {"role": "assistant", "content": "Seeded answer"},
        {"role": "user", "content": [{"type": "input_text", "text": "Où est ma lampe? \0"}, image]},
    ]
    broken = tool("c2")[0], {"type": "tool_result", "id": "c2", "error": "no such city"}
    usage = {"type": "usage", "input_tokens": 11, "output_tokens": 7}
    steps = (
        {"type": "reasoning", "delta": "Hm."},
        text("Looking. "),
        *tool(),
        *broken,
        text("In Oslo."),
        usage,
    )
    turn("first", opening, *steps, DONE, attachments=[ids["upload"]], metadata={"plan": "free"})
    turn("second", "And when?", after="first")
    turn("failed", "Break it", text("Half"), failure(), after="second")
    turn("fork", "And why?", after="first")

    turn("kept", "Keep this")
    turn("deleted", "Forget this", after="kept")
    turn("after_delete", "Keep this too", after="deleted")
    http.delete(f"/responses/{ids['deleted']}", params={"user": USER}).raise_for_status()

    turn("paused", "Refund it", pause(question="Refund 5?"), DONE)
    turn("asked", "Refund that", pause(), DONE)
    request = http.get(f"/responses/{ids['asked']}", params={"user": USER}).json()["output"][-1]["id"]
    approval = {"type": "mcp_approval_response", "approval_request_id": request, "approve": False}
    turn("refused", [approval | {"reason": "Too much"}])
    turn("mapped", "Two parts", text("One."), {"type": "break"}, text("Two."), DONE, model="m")
    ids["keyed"] = http.post("/responses", **KEYED).json()["id"]
    since_format_0003(http, turn, ids)

    http.params = {"user": USER}
    ids["cancelled"] = HeldTurn(http, engine).id
    http.post(f"/responses/{ids['cancelled']}/cancel").raise_for_status()
    return ids, began


def since_format_0003(http, turn, ids):
    call = {"type": "function_call", "id": "e1", "name": "weather", "arguments": {"city": "Oslo"}}
    turn("calling", "Weather?", text("Let me look."), call, DONE, tools=TOOLS)
    called = turn("called", "Weather there?", call, DONE, tools=TOOLS).json()["output"][-1]
    output = {"type": "function_call_output", "call_id": called["call_id"], "output": "sunny"}
    turn("returned", [output], text("Sunny."), DONE, tools=TOOLS)

    beyond_text = (
        {"type": "progress", "text": "Searching"},
        text("Lamps are bright."),
        {"type": "citation", "url": "https://example.com/lamps", "title": "Lamps", "start": 0, "end": 5},
        {"type": "file", "filename": "lamps.txt", "media_type": "text/plain", "data": "bGFtcHM="},
        {"type": "usage", "input_tokens": 9, "output_tokens": 8, "cached_tokens": 4, "reasoning_tokens": 2},
    )
    cited = turn("cited", "With sources", *beyond_text, DONE)
    ids["made_file"] = re.search(r'"file_id":"([^"]+)"', cited.text)[1]
    label = {"title": "Lamps", "metadata": {"folder": "shop"}}
    http.post(f"/threads/{cited.headers['x-thread-id']}?user={USER}", json=label).raise_for_status()
    shape = {"format": {"type": "json_schema", "name": "price", "schema": {"type": "object"}}}
    turn("structured", "As JSON", {"type": "data", "value": {"price": 40}}, DONE, text=shape)
    turn("cut_off", "At length", text("It began"), DONE | {"reason": "length"})
    turn("rewritten", "Think twice", text("Draft."), {"type": "replace", "text": "Final."}, DONE, model="m")
    turn("long", "long " * 27_000, text("Read."), DONE)
    turn("chat", "In a chat", headers=CHAT)

    ids["thread"] = turn("uncompacted", "Before").headers["x-thread-id"]
    ids["keyed_in_thread"] = http.post("/responses", **keyed_in(ids["thread"])).json()["id"]
    note = {"model": "a", "user": USER, "input": "A note", "previous_response_id": ids["keyed_in_thread"]}
    ids["compacted"] = http.post("/responses/compact", json=note).headers["x-response-id"]
    turn("identified", "Who am I?", user=None, safety_identifier="bea")


def crash(adapter, engine):
    """Kills the adapter in mid-turn, once the turn's text is flushed."""
    http = adapter.http()
    http.params = {"user": "crashed"}
    held = HeldTurn(http, engine)
    wait_for_text(http, held.id)
    time.sleep(3)
    adapter.kill()
    return held.id


def fill(command, store_url, folder):
    with ScriptedEngine() as engine:
        adapter = AdapterProcess(config_text(store_url, engine), folder)
        adapter.command[0] = command
        with adapter:
            ids, began = converse(adapter, engine)
            read = everything(adapter.http(), ids)
            crashed = crash(adapter, engine)
    return {
        "at": time.time(),
        "ids": ids,
        "crashed": crashed,
        "sessions": sorted(engine.sessions, key=lambda name: int(name[1:])),
        "began": began,
        "read": read,
    }


def main(revision, command):
    target = HERE / revision
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        notes = {"sqlite": fill(command, f"sqlite:///{folder}/adapter.db", Path(folder))}
        with contextlib.closing(sqlite3.connect(f"{folder}/adapter.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(target / "store.sqlite")])
        url = postgres.new_database()
        notes["postgres"] = fill(command, url, Path(folder))
        dump = subprocess.check_output(["pg_dump", "--no-owner", "--inserts", url], encoding="utf-8")
    statements = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
    (target / "store.sql").write_text("\n".join(statements) + "\n", encoding="utf-8")
    for store, noted in notes.items():
        (target / f"{store}.json").write_text(json.dumps(noted) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
