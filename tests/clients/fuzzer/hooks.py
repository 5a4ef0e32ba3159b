"""Lets made-up requests get past the look-ups, so that the rest of each is used.

Only values that fit the schema are replaced, and only by others that fit it.
"""

import os
import re

import schemathesis

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def is_name(value):
    return isinstance(value, str) and 0 < len(value) <= 256


@schemathesis.hook
def before_call(context, case, kwargs):
    headers, query = case.headers or {}, case.query or {}
    if UUID.fullmatch(str(headers.get("x-thread-id"))):
        del headers["x-thread-id"]
    if is_name(headers.get("Idempotency-Key")):
        headers["Idempotency-Key"] = case.id
    if case.path_parameters.keys() & {"response_id", "file_id", "thread_id"} or isinstance(case.body, dict):
        headers.pop("x-workflow-run-id", None)
        if is_name(query.get("user")):
            del query["user"]
    if isinstance(case.body, dict) and not case.path.endswith("/files"):
        make_a_turn_of(case.body)


def make_a_turn_of(body):
    owns_the_ids = not body.get("user")
    if isinstance(body.get("previous_response_id"), str):
        body["previous_response_id"] = os.environ["RESPONSE_ID"] if owns_the_ids else None
    if isinstance(ids := body.get("attachments"), list) and all(isinstance(one, str) for one in ids):
        body["attachments"] = [os.environ["FILE_ID"]] * (len(ids) if owns_the_ids else 0)
    if is_name(body.get("model")):
        body["model"] = "support"
    for name in body.keys() & {"input", "messages"}:
        if isinstance(body[name], str):
            body[name] += "?"
        elif isinstance(body[name], list) and body[name]:
            body[name] = [*body[name], {"role": "user", "content": "Hello"}]
