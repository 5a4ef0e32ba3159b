"""What a turn leaves in an engine is deleted, even where no thread ever came to know of it."""

import httpx
import pytest
import respx

from tests.api.removing.steps import delete_thread, wait_until_done
from tests.engines.replay import URL, sent, sse
from tests.support import stored
from tests.support.processes import wait_until
from tests.support.shop import Shop

MESSAGE = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Hi"}]}
PROJECT = "/api/projects/shop"


@pytest.fixture
def routes():
    router = respx.Router(base_url=URL, assert_all_called=False)
    router.delete(name="delete").respond(204)
    router.get(name="get").respond(404)
    return router


@pytest.fixture
def connect(serve, routes):
    def connect(engine, path="", **settings):
        agent = {"engine": engine, "url": URL + path, "name": "shop", **settings}
        adapter = serve(agents={"a": agent}, transport=httpx.MockTransport(routes.async_handler))
        return Shop(adapter.http())

    return connect


def deleted(routes):
    return sorted(call.request.url.raw_path.decode() for call in routes["delete"].calls)


def response(its_id, **more):
    return httpx.Response(200, json={"id": its_id, "output": [MESSAGE], **more})


def test_a_langgraph_thread_whose_first_run_got_nowhere(connect, routes):
    error = ("error", {"error": "ValueError", "message": "bad input"})
    runs = routes.post(path__regex="/runs/stream$").mock(sse(("metadata", {"run_id": "r"}), error))
    routes.post().respond(404)
    connect("langgraph").fail()
    assert [f"{path}/runs/stream" for path in wait_until(lambda: deleted(routes))] == [
        runs.calls.last.request.url.path
    ]


@pytest.mark.parametrize("status", [500, 429], ids=["may have run", "refused"])
def test_an_adk_session_in_which_no_run_started(connect, routes, status):
    sessions = routes.post(path__regex="/sessions$").respond(json={})
    routes.post("/run_sse").respond(status)
    assert not connect("adk").post().is_success
    session = sent(sessions)["sessionId"]
    assert wait_until(lambda: deleted(routes)) == [f"/apps/shop/users/{session}/sessions/{session}"]


def test_a_session_whose_run_may_have_gone_on_is_deleted_again_with_its_thread(connect, routes, store_url):
    routes.post(path__regex="/sessions$").respond(json={})
    routes.post("/run_sse").respond(500)
    shop = connect("adk")
    failed = shop.fail()
    (session,) = wait_until(lambda: deleted(routes))
    delete_thread(shop, failed.thread)
    wait_until_done(store_url)
    assert deleted(routes) == [session] * 2


@pytest.mark.parametrize("kind", ["adk", "langgraph", "agno"])
def test_an_engine_that_was_never_reached_is_owed_no_delete(connect, routes, store_url, kind):
    routes.post().mock(side_effect=httpx.ConnectError)
    routes["delete"].mock(side_effect=httpx.ConnectError)
    shop = connect(kind)
    reply = shop.post()
    assert reply.status_code == 502
    delete_thread(shop, reply.headers["x-thread-id"])
    assert stored.count(store_url, "removals WHERE kind = 'remote'") == 0


def test_each_stored_response_of_a_thread_and_one_that_failed(connect, routes, store_url):
    routes["get"].respond(json={})
    failed = response("r3", status="failed", error={"message": "boom"})
    routes.post().mock(side_effect=[response("r1"), response("r2"), failed])
    shop = connect("responses", replay=False)
    said = shop.say(after=shop.say().id)
    shop.fail(after=said.id)
    assert wait_until(lambda: deleted(routes)) == ["/v1/responses/r3"]
    delete_thread(shop, said.thread)
    wait_until_done(store_url)
    assert deleted(routes) == [f"/v1/responses/r{number}" for number in (1, 2, 3)]


@pytest.mark.parametrize(
    ("delete", "get", "is_kept"), [(405, 200, True), (404, 200, True), (404, 404, False)]
)
def test_a_server_that_cannot_delete_a_response_is_not_taken_to_have_done_so(
    connect, routes, store_url, delete, get, is_kept
):
    routes["delete"].respond(delete)
    routes["get"].respond(get, json={})
    routes.post().mock(response("r1"))
    shop = connect("responses", replay=False)
    delete_thread(shop, shop.say().thread)
    wait_until_done(store_url)
    assert stored.count(store_url, "removals WHERE kind = 'remote'") == is_kept


@pytest.mark.parametrize(
    ("path", "endpoint"),
    [
        (PROJECT, f"{PROJECT}/agents/shop/endpoint"),
        (f"{PROJECT}/agents/own/endpoint/protocols/openai?api-version=v1", f"{PROJECT}/agents/own/endpoint"),
    ],
)
def test_a_foundry_sandbox_goes_with_its_thread(connect, routes, store_url, path, endpoint):
    runs = routes.post().mock(side_effect=lambda _: response("r", agent_session_id="box/1"))
    shop = connect("foundry", path, agent_kind="hosted", user_identity=True)
    said = shop.say(after=shop.say().id)
    assert deleted(routes) == []
    delete_thread(shop, said.thread)
    wait_until_done(store_url)
    assert deleted(routes) == [f"{endpoint}/sessions/box%2F1?api-version=v1"]
    sent_as = [route.calls.last.request.headers["x-ms-user-identity"] for route in (runs, routes["delete"])]
    assert sent_as[0] == sent_as[1]
