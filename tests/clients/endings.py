"""How a turn can end badly once its tool has run, with no text yet to keep a client from retrying."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.engine import Hold, failure, tool
from tests.support.processes import wait_until
from tests.support.shop import Shop

# What the engine sends in the end, if it gets that far, and what the person is told.
ENDINGS = {
    "error": (failure(), "The agent's engine failed"),
    "full-context": (failure("prompt is too long"), "too long for the agent's model"),
    "time-out": (None, "The agent's engine took too long"),
    "stop": (None, "stopped before the turn ended"),
    "cancel": (None, "The turn was cancelled"),
    "token-limit": ({"type": "done", "reason": "max_output_tokens"}, "A token limit cut"),
    "content-filter": ({"type": "done", "reason": "content_filter"}, "A content filter cut"),
}
UNFINISHED = ("cancel", "token-limit", "content-filter")
"""Those that are no failure to a client that would not repeat them."""


def limits_for(ending):
    return {"silence_seconds": 0.5} if ending == "time-out" else {}


def told(ending):
    return ENDINGS[ending][1]


def while_held(engine, client, act, *then):
    """Gives what `client()` returns. Its first turn runs a tool, waits for `act(hold)`, and sends `then`."""
    engine.script(*tool(), hold := Hold(), *then)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(client)
        wait_until(lambda: engine.requests or running.done(), 100, "the client's request")
        hold.wait_until_reached()
        act(hold)
        return running.result()


def end_badly(ending, adapter, engine, client):
    def act(hold):
        if last:
            hold.release()
        elif ending == "stop":
            adapter.restart()  # so that a retry would find a server
        elif ending == "cancel":
            with adapter.http() as http:
                assert Shop(http, engine.last["user"]).cancel(engine.last["response_id"]).is_success

    last, _ = ENDINGS[ending]
    return while_held(engine, client, act, *filter(None, [last]))
