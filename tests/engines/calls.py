"""The calls that tests of engines make with an `openai` client, to an agent named `agent`."""

import json


def streamed(client, given, after=None, **options):
    previous = {"previous_response_id": after.id} if after else {}
    return client.responses.create(input=given, stream=True, **{"model": "agent", **previous, **options})


def say(client, given, after=None, **options):
    """One streamed turn that must complete."""
    last = list(streamed(client, given, after, **options))[-1]
    assert last.type == "response.completed"
    return last.response


def deltas(client, given, after=None, **options):
    events = streamed(client, given, after, **options)
    return [event.delta for event in events if event.type == "response.output_text.delta"]


def read_until(stream, text):
    """Reads a stream until its text so far is `text`, and returns the running response."""
    response, so_far = next(stream).response, ""
    while so_far != text:
        event = next(stream)
        so_far += event.delta if event.type == "response.output_text.delta" else ""
    return response


def seen(response):
    """What a scripted agent reports."""
    assert response.output_text.startswith("saw "), response.output_text
    return json.loads(response.output_text.removeprefix("saw "))


def items(response, kind):
    return [item for item in response.output if item.type == kind]


def approval_requests(response):
    return items(response, "mcp_approval_request")


def answer(paused, approve, **fields):
    """The input that gives the same answer to every request of a paused response."""
    return [
        {"type": "mcp_approval_response", "approval_request_id": request.id, "approve": approve, **fields}
        for request in approval_requests(paused)
    ]
