"""A mapping's `[delete]` and `[upload.delete]`."""

import httpx
import openai
import pytest

from adapter.engines import ConfigError
from tests.api.removing.steps import wait_until_done
from tests.engines.calls import say
from tests.engines.mapped.turns import with_files
from tests.support import stored
from tests.support.processes import wait_until

MAPPING = """
session.minted_by = "adapter"
request.url = "/ask"
request.body = { q = "{{ prompt }}", s = "{{ session_id }}", f = "{{ files.map(f, f.upload) }}" }
rules = [{ text = "event.say", done = true }]
"""
UPLOAD = 'upload = { url = "/files", form = { file = "{{ file.content }}" }, id = "file.upload.id" }\n'
DELETE_UPLOAD = UPLOAD.replace(" }\n", ', delete.url = "/files/{{ file_id }}" }\n')
DELETES = """
[[delete]]
list = { url = "/traces?s={{ session_id }}", each = "event.traces" }
url = "/traces/{{ item }}"
[[delete]]
url = "/sessions/{{ session_id }}"
"""
NOTE = with_files("see", ("a.txt", "text/plain", b"a"))


@pytest.fixture
def deleted(router):
    router.post("/api/files").respond(json={"id": 7})
    router.post("/api/ask", name="ask").respond(json={"say": "Hi"})
    router.get("/api/traces", name="traces").respond(404)
    route = router.delete(name="delete").respond(204)
    return lambda: [call.request.url.path.split("/")[2:] for call in route.calls]


def test_a_list_is_asked_for_until_it_has_nothing_new_and_the_tables_keep_their_order(
    connect, router, deleted
):
    pages = (["a", "b"], ["b", "c"], ["c"])
    router["traces"].mock(side_effect=[httpx.Response(200, json={"traces": page}) for page in pages])
    client = connect(MAPPING + DELETES)
    client.responses.delete(say(client, "hi").id)
    wait_until(lambda: len(deleted()) == 4)
    assert deleted()[:3] == [["traces", name] for name in "abc"] and deleted()[3][0] == "sessions"


def test_an_upload_goes_with_its_turn_even_if_that_failed(connect, router, deleted, store_url):
    router["ask"].respond(500)
    client = connect(MAPPING + DELETE_UPLOAD + DELETES)
    with pytest.raises(openai.APIStatusError) as raised:
        client.responses.create(model="agent", input=NOTE)
    client.responses.delete(raised.value.response.headers["x-response-id"])
    wait_until_done(store_url)
    assert ["files", "7"] in deleted()


@pytest.mark.parametrize(
    ("mapping", "status", "records"),
    [(UPLOAD + DELETES, 204, 1), (DELETE_UPLOAD + DELETES, 401, 2), (DELETE_UPLOAD, 204, 1)],
    ids=["no call for the upload", "the agent has no key", "no call for the session"],
)
def test_what_cannot_be_deleted_is_recorded(connect, router, deleted, store_url, mapping, status, records):
    router["delete"].respond(status)
    client = connect(MAPPING + mapping)
    client.responses.delete(say(client, NOTE).id)
    wait_until_done(store_url)
    assert stored.count(store_url, "removals WHERE kind = 'remote'") == records


def test_a_key_that_is_refused_is_tried_again(connect, router, deleted):
    router["delete"].mock(side_effect=[httpx.Response(401), httpx.Response(204)])
    client = connect(MAPPING + DELETES, headers={"x-api-key": "rotated-just-now"})
    client.responses.delete(say(client, "hi").id)
    wait_until(lambda: len(deleted()) == 2)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (DELETE_UPLOAD.replace(', id = "file.upload.id"', ""), "`delete` needs an `id`"),
        (DELETE_UPLOAD.replace("/{{ file_id }}", ""), "upload.delete: nothing names the file"),
        (DELETES.replace("?s={{ session_id }}", ""), "delete: nothing names the session"),
        (DELETES.replace("/sessions/{{ session_id }}", "/sessions/{{ item }}"), "item"),
    ],
)
def test_a_delete_that_would_take_too_much_or_nothing_is_refused(connect, more, words):
    with pytest.raises(ConfigError, match=words):
        connect(MAPPING + more)
