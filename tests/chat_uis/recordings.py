"""Open WebUI's own requests: a line for each, with the number of the user's action that caused it."""

import json
from pathlib import Path

HEADERS = ("content-type", "x-openwebui-user-id", "x-openwebui-chat-id", "x-openwebui-task")


def save(scenario, api, steps):
    """Leaves out the key and all but one of Open WebUI's own tools, and numbers the random ids."""
    ids, lines = {}, []
    for step, requests in enumerate(steps):
        for request in requests:
            headers = {name: request["headers"][name] for name in HEADERS if name in request["headers"]}
            for name in [name for name in headers if name.endswith("-id")]:
                kind, colon, _ = headers[name].rpartition(":")
                headers[name] = ids.setdefault(headers[name], f"{kind}{colon}id{len(ids) + 1}")
            body = request["body"] | ({"tools": tools[:1]} if (tools := request["body"].get("tools")) else {})
            lines.append(json.dumps({"step": step, **request, "headers": headers, "body": body}) + "\n")
    _path(scenario, api).write_text("".join(lines))


def load(scenario, api):
    steps = {}
    for request in map(json.loads, _path(scenario, api).read_text().splitlines()):
        steps.setdefault(request["step"], []).append(request)
    return list(steps.values())


def _path(scenario, api):
    return Path(__file__).with_name("recorded") / f"{scenario.play.__name__}.{api}.jsonl"
