"""What the tests of removals have in common."""

import base64
import contextlib
import subprocess

import pytest

from adapter.store.errors import StoreError
from adapter.store.removal import clearing
from tests.support import stored
from tests.support.adapter import COMMAND
from tests.support.processes import wait_until
from tests.support.shop import user
from tests.support.toml import inline

# On PostgreSQL a dead process's lease must run out first.
AFTER_A_CRASH = 40


def with_file(text, data=b"zebrafile", name="zebraname.txt"):
    file = {"type": "input_file", "filename": name, "file_data": base64.b64encode(data).decode()}
    return [user([{"type": "input_text", "text": text}, file])]


def delete_thread(shop, thread):
    shop.http.delete(f"/threads/{thread}", params=shop.query).raise_for_status()


def config_of(adapter):
    """The file of a process, or one with the tables of an adapter on a thread."""
    if hasattr(adapter, "config"):
        return adapter.config
    config = adapter.folder / "adapter.toml"
    config.write_text("\n".join(f"{name} = {inline(table)}" for name, table in adapter.tables.items()))
    return config


def command(adapter, *arguments):
    line = [COMMAND, *map(str, arguments), "--config", config_of(adapter)]
    return subprocess.run(line, capture_output=True, text=True, timeout=100)


def erase(adapter, name="zebra-ann", *, status=0):
    done = command(adapter, "erase", "--key", "shop", "--user", name)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wait_until_done(store_url, seconds=60):
    jobs = "removals WHERE due_at IS NOT NULL"
    wait_until(lambda: stored.count(store_url, jobs) == 0, seconds, "the list of removals to be empty")


@contextlib.contextmanager
def only_first_commits():
    """Nothing that follows a removal's first commit is done, as if the process had died there."""

    async def outage(*_):
        raise StoreError("gone")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clearing, "finish", outage)
        yield
