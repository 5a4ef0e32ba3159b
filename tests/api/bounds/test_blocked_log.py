"""A log that nobody reads costs lines, and nothing else."""

import json
import os
import subprocess
import threading

from adapter.telemetry.log_writer import WAITING_BYTES, LogWriter
from tests.support.adapter import SECRET, AdapterProcess
from tests.support.engine import failure
from tests.support.processes import listening, wait_until
from tests.support.shop import Shop


def test_turns_and_the_exit_go_on_while_the_log_is_blocked(engine, tmp_path):
    config = f"""
        keys = [{{ name = "shop", secret = "{SECRET}", admin = true }}]
        agents.a = {{ engine = "workflow", url = "{engine.url}/run" }}
    """
    process = AdapterProcess(config, tmp_path)
    with subprocess.Popen(process.command, stderr=subprocess.PIPE) as running:
        try:
            wait_until(lambda: listening(process.port), 60)
            shop = Shop(process.http())
            for _ in range(40):  # 160 KB of lines, and a pipe holds 64
                engine.script(failure("long " * 800))
                shop.fail()
            assert shop.say().status == "completed"
            assert "adapter_log_lines_dropped_total 0.0" in process.http("").get("/metrics").text
            running.terminate()
            assert running.wait(30) == 0
        finally:
            running.kill()


def test_every_line_is_written_whole_or_counted():
    reading, writing = os.pipe()
    writer = LogWriter(writing, lambda count: b'{"dropped": %d}\n' % count)
    sent, got = 2 * WAITING_BYTES // 1000, []
    for number in range(sent):
        writer.add(b'{"number": %d}' % number + b" " * 1000 + b"\n")
    assert sent / 3 < writer.dropped < sent

    with open(reading, "rb") as pipe:
        reader = threading.Thread(target=lambda: got.extend(map(json.loads, pipe)))
        reader.start()
        wait_until(lambda: sum(line.get("dropped", 1) for line in got) == sent, 30)
        os.close(writing)
        reader.join()

    numbers = [line["number"] for line in got if "number" in line]
    assert numbers == sorted(numbers) and len(numbers) == sent - writer.dropped


def test_lines_that_cannot_be_written_are_counted():
    reading, writing = os.pipe()
    os.close(reading)
    writer = LogWriter(writing, lambda count: b"")
    writer.add(b"one\n")
    writer.add(b"two\n")
    wait_until(lambda: writer.dropped == 2)
    os.close(writing)
