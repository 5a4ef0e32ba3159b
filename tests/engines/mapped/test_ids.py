"""The ids that mappings report for the log, and the labels that they can send."""

import json

import httpx
import pytest

from tests.engines.mapped.recorded import RECORDINGS
from tests.engines.replay import LABELS, Connector, sent, sse


@pytest.mark.parametrize(
    ("name", "run_id"),
    [
        ("langflow-failure", "c2aedf71-a489-4ed4-b50e-2e92c5689ca3"),
        ("langflow-agent", "d72e71df-eb45-47a4-a13f-9ee91de7f51d"),
        ("flowise-whole", "4815b654-54b2-4b1f-8b5f-6917fd8aee7a"),
        ("flowise-agent", "154584be-697a-4ae8-a088-3dc5a19176a7"),
    ],
)
def test_a_preset_finds_the_run_in_what_its_engine_sent(name, run_id):
    call = json.loads((RECORDINGS / f"{name}.json").read_bytes())["turns"][0]["calls"][0]
    flow = Connector(name.partition("-")[0], name="flow")
    flow.routes.post().respond(200, headers=call["headers"], text="".join(call["body"]))
    flow.routes.get().respond(200, json=[])

    flow.run()

    assert flow.link.state.engine_run_id == run_id
    assert flow.link.state.engine_session_id in flow.routes.calls[0].request.content.decode()
    assert flow.link.state.engine_session_id


@pytest.mark.parametrize(("preset", "ids"), [("dify", ("c1", "m1")), ("dify-workflow", ("", "r1"))])
def test_dify_names_its_run_even_if_that_fails(preset, ids):
    started = {"conversation_id": "c1", "message_id": "m1", "task_id": "t1", "workflow_run_id": "r1"}
    app = Connector(preset)
    app.routes.post().mock(
        sse({"event": "workflow_started", "data": {}, **started}, {"event": "error", "message": "boom"})
    )

    app.run()

    assert (app.link.state.engine_session_id, app.link.state.engine_run_id) == ids


def test_a_mapping_can_send_the_labels():
    rule = {"run": "event.job", "text": "event.answer", "done": True}
    flow = Connector(
        "mapped",
        mapping={"request": {"body": {"say": "{{ prompt }}", "tags": "{{ labels }}"}}, "rules": [rule]},
    )
    route = flow.routes.post().mock(httpx.Response(200, json={"job": 17, "answer": "Hi"}))

    flow.run()

    assert (sent(route)["tags"], flow.link.state.engine_run_id) == (LABELS, "17")
