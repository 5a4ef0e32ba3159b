"""Runs programs in the clients' virtualenv, each in a fork, so that the slow imports are paid for once.

A line of input is {"program": PATH, "env": {...}}. The answer is a line with the program's exit status;
what it printed is in PATH.out and PATH.err.
"""

import importlib
import json
import multiprocessing
import os
import runpy
import sys

SECONDS = 90
PRELOADED = (
    "openai.resources.responses",
    "agents",
    "langchain.agents",
    "langchain_openai",
    "pydantic_ai.models.openai",
)


def run(program, env):
    os.environ.update(env)
    for stream, ending in ((sys.stdout, "out"), (sys.stderr, "err")):
        os.dup2(os.open(f"{program}.{ending}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream.fileno())
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    for module in PRELOADED:
        importlib.import_module(module)
    for line in sys.stdin:
        child = multiprocessing.get_context("fork").Process(target=run, kwargs=json.loads(line))
        child.start()
        child.join(SECONDS)
        child.kill()
        child.join()
        print(child.exitcode, flush=True)
