"""Flowise's approvals, sources, files and progress, in replies composed from its source."""

import httpx
import pytest

from tests.engines.calls import answer, approval_requests, say
from tests.engines.mapped.turns import annotations, downloaded, shown
from tests.engines.replay import sent, sse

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


def action(node):
    return {"id": "a1", "data": {"nodeId": f"{node}Agentflow_0", "nodeLabel": "Check"}}


@pytest.mark.parametrize("stateless", [False, True])
@pytest.mark.parametrize(
    ("reply", "kind", "feedback"),
    [
        (True, "proceed", ""),
        (False, "reject", ""),
        ("Yes.", "proceed", ""),
        ("no", "reject", ""),
        ("make it 4", "reject", "make it 4"),
    ],
)
def test_a_human_input_node_gets_the_decision(connect, router, stateless, reply, kind, feedback):
    run = router.post().mock(side_effect=[stream(("action", action("humanInput"))), stream(("token", "Ok"))])
    client = connect(engine="flowise", name="f1", stateless=stateless)
    paused = say(client, "hi")

    assert say(client, reply if type(reply) is str else answer(paused, reply), paused).output_text == "Ok"
    assert sent(run)["humanInput"] == {"type": kind, "feedback": feedback}
    assert sent(run)["overrideConfig"] == sent(run, 0)["overrideConfig"]


@pytest.mark.parametrize("is_streamed", [True, False])
def test_words_to_an_agents_tool_refuse_it_and_follow_as_a_message(connect, router, is_streamed):
    whole = httpx.Response(200, json={"chatId": "c", "text": "Shall I?", "action": action("agent")})
    first = stream(("token", "Shall I?"), ("action", action("agent"))) if is_streamed else whole
    run = router.post().mock(side_effect=[first, stream(("token", "Not run.")), stream(("token", "Sunny."))])
    client = connect(engine="flowise", name="f1")
    paused = say(client, "hi")
    assert (paused.output_text, len(approval_requests(paused))) == ("Shall I?", 1)

    assert say(client, "Weather?", paused).output_text == "Not run.\n\nSunny."
    assert (sent(run, 1)["humanInput"]["type"], sent(run, 1)["question"]) == ("reject", "")
    assert (sent(run).get("humanInput"), sent(run)["question"]) == (None, "Weather?")


def test_a_message_goes_on_in_a_new_session_if_the_paused_run_is_gone(connect, router):
    gone = stream(("error", "Error: No previous execution found for session s"))
    run = router.post().mock(
        side_effect=[stream(("action", action("humanInput"))), gone, stream(("token", "Ok"))]
    )
    client = connect(engine="flowise", name="f1")

    assert say(client, "never mind", say(client, "hi")).output_text == "Ok"
    assert "<user>hi</user>" in sent(run)["question"] and "humanInput" not in sent(run)
