"""An ADK fork with faults that a real server does not show on demand."""

import httpx
import pytest

from adapter.config.limits import Limits
from adapter.engines import Done, Memo, Message
from adapter.engines.connectors.adk.fork import MOST_ARTIFACT_COPIES
from adapter.engines.connectors.adk.mark import Mark
from adapter.engines.errors import EngineError, Refused
from adapter.model.turn import ForkPoint
from tests.engines.replay import only, sent, sse
from tests.engines.test_adk import Server, event

HISTORY = (Message("m1", "user", "Hello."), Message("m2", "assistant", "As stored."))
SOURCE = "/apps/app/users/old/sessions/old"


def stored(text, its_id, author="scripted", invocation="first", **actions):
    return event(text, author=author, id=its_id, invocationId=invocation, actions=actions)


EVENTS = [
    stored("Hello.", "1", "user"),
    stored("As kept.", "2"),
    stored("Later.", "3", "user", "second"),
    stored("Much later.", "4", invocation="second"),
]


class Forking(Server):
    def __init__(self, events=EVENTS, **settings):
        super().__init__(sse(event("Done.")), **settings)
        self.source = self.routes.get(SOURCE).respond(json={"events": events, "state": {}})
        self.deletes = self.routes.delete(path__regex="/sessions/[^/]+$").respond(json=None)

    def fork(self, history=HISTORY, unseen=0, **memo):
        usual = {"vars": [], "speaker": "scripted", "named": False, "response": "resp_1"}
        memo = usual | {"mark": mark("first", "2")} | memo
        point = ForkPoint(session_id="old", response_id="resp_1", engine_user="x", memo=memo, unseen=unseen)
        assert self.run(history=history, fork=point)[-1] == Done()
        return [each["content"]["parts"][0]["text"] for each in sent(self.sessions)["events"]]


def mark(invocation, its_id="", *unheard):
    made = Mark(invocation, its_id)
    for text in unheard:
        made = made.with_message({"parts": [{"text": text}]})
    return {"invocation": invocation, "event": its_id, "unheard": made.unheard}


COPIED, RESEEDED = ["Hello.", "As kept."], ["Hello.", "As stored."]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (mark("first", "2"), COPIED),
        (mark("first"), COPIED),
        (mark("first", "an id that the store has changed"), COPIED),
        (mark("first", "2", "Later."), [*COPIED, "Later."]),
        (mark("first", "2", "A message that the session never got."), RESEEDED),
        (mark("unknown", "9"), RESEEDED),
        ({}, RESEEDED),
    ],
)
def test_a_fork_is_cut_where_its_parent_ended_or_else_reseeded(where, expected):
    assert Forking().fork(mark=where) == expected


def test_an_invocation_that_a_later_turn_went_on_with_is_no_place_to_cut():
    events = [each | {"invocationId": "first"} for each in EVENTS]

    assert Forking(events).fork(mark=mark("first")) == RESEEDED


def test_a_mark_that_an_earlier_turn_left_is_no_place_to_cut():
    assert Forking().fork(response="resp_0") == RESEEDED


def test_turns_after_the_point_follow_the_copied_events():
    later = (Message("m3", "user", "More."), Message("m4", "assistant", "Yes."))

    assert Forking().fork(HISTORY + later, unseen=2) == [*COPIED, "More.", "Yes."]


@pytest.mark.parametrize(
    "reply",
    [
        httpx.Response(404),
        httpx.Response(403),
        httpx.Response(500),
        httpx.Response(200, text="<html>"),
        httpx.Response(200, json={"events": EVENTS, "state": {"long": "x" * 5000}}),
    ],
)
def test_a_session_that_cannot_be_read_is_reseeded(reply):
    server = Forking(limits=Limits(upstream_event_bytes=4096))
    server.source.mock(side_effect=[reply])

    assert server.fork() == RESEEDED


@pytest.mark.parametrize("fault", [httpx.Response(429), httpx.Response(503), httpx.ReadError("reset")])
@pytest.mark.parametrize("step", ["reading", "creating", "artifact"])
def test_a_momentary_fault_fails_the_fork_so_that_a_retry_has_the_state(fault, step):
    server = Forking([EVENTS[0], stored("As kept.", "2", artifactDelta={"plan": 0})])
    artifact = server.routes.get(f"{SOURCE}/artifacts/plan/versions/0")
    {"reading": server.source, "creating": server.sessions, "artifact": artifact}[step].mock(
        side_effect=[fault]
    )

    with pytest.raises(EngineError):
        server.fork()

    assert (server.link.state.reached, server.runs.call_count) == (False, 0)
    assert len(server.turn.remains.noted) == (step != "reading")


@pytest.mark.parametrize("status", [400, 413, 500])
def test_a_copy_that_is_refused_is_deleted_and_then_reseeded(status):
    server = Forking()
    server.sessions.mock(side_effect=[httpx.Response(status), httpx.Response(200, json={})])

    assert (server.fork(), server.deletes.call_count) == (RESEEDED, 1)


def test_a_copy_is_listed_for_removal_and_starts_nothing_if_its_run_is_refused():
    server = Forking()
    server.runs.mock(side_effect=[httpx.Response(429)])

    with pytest.raises(Refused):
        server.fork()

    assert not server.link.state.reached
    assert [what.id for what in server.turn.remains.noted] == [sent(server.sessions)["sessionId"]]


def test_of_many_versions_only_the_last_is_copied_and_one_that_is_gone_is_left_out():
    saved = {"many": MOST_ARTIFACT_COPIES, "gone": 0, "../out": 0}
    server = Forking([EVENTS[0], stored("As kept.", "2", artifactDelta=saved)])
    server.routes.get(f"{SOURCE}/artifacts/many/versions/{MOST_ARTIFACT_COPIES}").respond(
        json={"text": "last"}
    )
    server.routes.get(f"{SOURCE}/artifacts/gone/versions/0").respond(404)
    saves = server.routes.post(path__regex="/artifacts$").respond(json={})

    assert server.fork() == COPIED
    assert (saves.call_count, sent(saves)) == (1, {"filename": "many", "artifact": {"text": "last"}})
    assert only(server.events, Memo)[-1].value["artifacts"] == {"many": 0}
