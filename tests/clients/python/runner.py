"""Runs programs in the clients' virtualenv, each in a fork, so that the slow imports are paid for once.

A line of input is {"program": PATH, "env": {...}}. The answer is a line with the program's exit status;
what it printed is in PATH.out and PATH.err.
"""

import gc
import importlib
import json
import multiprocessing
import os
import runpy
import sys
import typing
import warnings

SECONDS = 90
PRELOADED = (
    "agents",
    "agent_framework._agents",
    "agent_framework._harness._tool_approval",
    "agent_framework._mcp",
    "agent_framework_openai._chat_client",
    "anyio._backends._asyncio",
    "genai_prices.data",
    "langchain.agents",
    "langchain_core.tracers.context",
    "langchain_openai",
    "litellm.litellm_core_utils.default_encoding",
    "litellm.proxy.spend_tracking.savings",
    "llama_index.core.agent.workflow",
    "llama_index.llms.openai",
    "pydantic_ai.models.openai",
)


def warm_up():
    """Does what each program would otherwise do at its first call: late imports, and pydantic's schemas."""
    for module in PRELOADED:
        importlib.import_module(module)

    import openai
    from openai._models import construct_type
    from openai.types import responses

    with openai.OpenAI(api_key="unused") as client:
        assert client.responses and client.chat and client.beta
    events = typing.get_args(typing.get_args(responses.ResponseStreamEvent)[0])
    for model in (responses.Response, *events):
        model.model_rebuild()
    for union in (responses.ResponseStreamEvent, responses.ResponseOutputItem):
        construct_type(value={}, type_=union)


def run(program, env):
    os.environ.update(env)
    for stream, ending in ((sys.stdout, "out"), (sys.stderr, "err")):
        os.dup2(os.open(f"{program}.{ending}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream.fileno())
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    gc.disable()  # in a fork, a collection would copy every page of the parent
    warm_up()
    # After any stream, LiteLLM's logging puts a value of its own into `usage`, and pydantic objects.
    warnings.filterwarnings("ignore", "(?s).*Expected `ResponseAPIUsage`.*'completion_tokens'")
    for line in sys.stdin:
        child = multiprocessing.get_context("fork").Process(target=run, kwargs=json.loads(line))
        child.start()
        child.join(SECONDS)
        child.kill()
        child.join()
        print(child.exitcode, flush=True)
    os._exit(0)  # freeing all those modules takes seconds
