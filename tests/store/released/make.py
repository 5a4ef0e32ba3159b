"""Makes the stores that a release leaves behind, and notes what that release read from them.

Run it from the root, with the `adapter` command of a checkout of the release:

    .venv/bin/python -m tests.store.released.make REVISION PATH/TO/bin/adapter
"""

import base64
import contextlib
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.store.released.reading import HERE, KEYED, USER, config_text, everything
from tests.support.adapter import AdapterProcess
from tests.support.engine import DONE, ScriptedEngine, failure, pause, text, tool
from tests.support.postgres import Postgres
from tests.support.serving import HeldTurn, ask, wait_for_text


def converse(adapter, engine):
    """The ids of all that it made, by name."""
    http, ids = adapter.http(), {}

    def turn(name, prompt, *script, after=None, **fields):
        if script:
            engine.script(*script)
        reply = ask(http, prompt, user=USER, previous_response_id=ids.get(after), **fields)
        ids[name] = reply.headers["x-response-id"]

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

    http.params = {"user": USER}
    ids["cancelled"] = HeldTurn(http, engine).id
    http.post(f"/responses/{ids['cancelled']}/cancel").raise_for_status()
    return ids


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
            ids = converse(adapter, engine)
            read = everything(adapter.http(), ids)
            crashed = crash(adapter, engine)
    return {
        "at": time.time(),
        "ids": ids,
        "crashed": crashed,
        "sessions": sorted(engine.sessions),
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
