"""Strict schemas for requests, and a view of the processes that check them."""

import contextlib
import os
from pathlib import Path


def data(value):
    return {"type": "data", "value": value}


def wanting(schema, strict=True):
    return {"text": {"format": {"type": "json_schema", "name": "n", "schema": schema, "strict": strict}}}


def doubling(levels=60):
    """Each level tries the one below it twice, for any value but null."""
    below = [{"anyOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(levels)]
    return {"$ref": "#/$defs/0", "$defs": dict(enumerate([*below, {"type": "null"}]))}


def status(pid):
    """The fields of /proc/PID/stat from the state on. A process that is gone has the state X."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return ["X", "0"]


def checkers_of(parent):
    found = set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if (
                int(status(pid)[1]) == parent
                and b"adapter.schemas" in Path(f"/proc/{pid}/cmdline").read_bytes()
            ):
                found.add(pid)
    return found


def cpu_seconds(pid):
    return sum(map(int, status(pid)[11:13])) / os.sysconf("SC_CLK_TCK")
