"""Servers that tests start: each on a free loopback port, and each ended by its own process id."""

import contextlib
import fcntl
import hashlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("ADAPTER_TEST_CACHE", ROOT / ".cache"))
UV = os.environ.get("UV", str(ROOT / ".cache/tools/bin/uv"))
# Below those that the system hands out, and above those that servers have by default.
PORTS = range(20_000, 32_000)


def free_port():
    """A port that no test beside this one gets while its server starts."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "ports", "ab") as handed_out:
        fcntl.flock(handed_out, fcntl.LOCK_EX)
        for _ in PORTS:
            port = PORTS[os.fstat(handed_out.fileno()).st_size % len(PORTS)]
            os.write(handed_out.fileno(), b".")
            with contextlib.suppress(OSError), socket.socket() as listener:
                listener.bind(("127.0.0.1", port))
                return port
    raise OSError("no port is free")


def wait_until(condition, seconds=10, what="the condition"):
    """Polls until `condition()` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def virtualenv(name, requirements, *options):
    """The `bin` folder of a virtualenv with a pinned requirements file installed. It is built once."""
    folder = CACHE / "venvs" / f"{name}-{hashlib.sha256(requirements.read_bytes()).hexdigest()[:10]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".ready").exists():
            subprocess.run([UV, "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
            install = [UV, "pip", "install", "-q", "--python", folder]
            subprocess.run([*install, *options, "-r", requirements], check=True)
            (folder / ".ready").touch()
    return folder / "bin"


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Process:
    """A server process with its output in `log`. It can be stopped and started again on the same port."""

    def __init__(self, command, port, log, *, cwd=None, env=None, start_seconds=120):
        self.command = [str(word) for word in command]
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.log = Path(log)
        self._options = {"cwd": cwd, "env": {**os.environ, **(env or {})}}
        self._start_seconds = start_seconds
        self.popen = None

    @property
    def pid(self):
        return self.popen.pid

    def start(self):
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.popen = subprocess.Popen(self.command, start_new_session=True, **streams, **self._options)

        def up():
            assert self.popen.poll() is None, f"{self.command[0]} ended:\n{self.output()[-3000:]}"
            return listening(self.port)

        try:
            wait_until(up, self._start_seconds, f"{self.command[0]} to listen")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self, seconds=15):
        """Asks the process to end, and returns its exit status."""
        self.popen.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(seconds)
        return self.kill()

    def kill(self):
        """SIGKILL for the process and its children."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        return self.popen.wait()

    def restart(self):
        self.stop()
        return self.start()

    def output(self):
        return self.log.read_text(errors="replace")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
