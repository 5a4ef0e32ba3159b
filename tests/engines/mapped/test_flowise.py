"""Flowise's sources, files and progress, in replies composed from its source. None is a recording."""

import httpx
import pytest

from tests.engines.calls import say
from tests.engines.mapped.turns import annotations, downloaded, shown
from tests.engines.replay import sse

DOCUMENTS = [
    {"pageContent": "a", "metadata": {"source": "https://example.com/terms", "title": "Terms"}},
    {"pageContent": "b", "metadata": {"source": "https://example.com/terms", "title": "Terms"}},
    {"pageContent": "c", "metadata": {"source": "prices.csv", "line": 3}},
    {"pageContent": "d", "metadata": {"source": "blob"}},
    {"pageContent": "e", "metadata": None},
    None,
]
ARTIFACTS = [
    {"type": "png", "data": "FILE-STORAGE::chart 1.png"},
    {"type": "png", "data": "https://example.com/chosen.png"},
    {"type": "json", "data": {"a": 1}},
    None,
]


def stream(*events):
    return sse(*({"event": name, "data": data} for name, data in (*events, ("end", "[DONE]"))))


@pytest.fixture(params=["streamed", "whole"])
def flowise(request, connect, router):
    more = {"sourceDocuments": DOCUMENTS, "artifacts": ARTIFACTS}
    whole = httpx.Response(200, json={"chatId": "c", "text": "Hi", **more})
    reply = whole if request.param == "whole" else stream(("token", "Hi"), *more.items())
    router.post("/api/api/v1/prediction/f1").mock(return_value=reply)
    router.get("/api/api/v1/get-upload-file", name="file").respond(content=b"\x89PNG")
    return lambda *show: connect(engine="flowise", name="f1", show=list(show))


def test_nothing_but_the_text_is_shown_unasked(flowise, router):
    response = say(flowise(), "hi")
    assert (shown(response), annotations(response), router["file"].called) == (["Hi"], [], False)


def test_each_retrieved_document_is_a_source(flowise):
    page, *documents = annotations(say(flowise("sources"), "hi"))
    assert (page.url, page.title) == ("https://example.com/terms", "Terms")
    assert [document.filename for document in documents] == ["prices.csv", "Document 4"]


def test_a_stored_artifact_is_fetched_from_the_turns_own_folder(flowise, router):
    client = flowise("files")
    response = say(client, "hi")
    assert downloaded(client, response) == {"chart 1.png": b"\x89PNG"}
    [call] = router["file"].calls
    asked = {"chatflowId": "f1", "chatId": response.id, "fileName": "chart 1.png"}
    assert dict(call.request.url.params) == asked


def test_each_node_that_starts_is_progress(connect, router):
    nodes = [("nextAgentFlow", {"nodeLabel": "Agent", "status": each}) for each in ("INPROGRESS", "FINISHED")]
    router.post().mock(return_value=stream(nodes[0], ("token", "Hi"), nodes[1]))
    response = say(connect(engine="flowise", name="f1", show=["progress"]), "hi")
    assert shown(response) == [("reasoning", "Agent"), "Hi"]
