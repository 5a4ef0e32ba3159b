"""Every route of the console, as the viewer and the admin of one team, beside another team's data.

All that the other team has is named "zebra", so one word finds any of its names and texts in a reply.
"""

import contextlib
import json
from dataclasses import dataclass, field

import pytest

from adapter import console
from adapter.model.ids import new_id
from tests.support.console import ADMIN_SECRET, KEYS, Operator
from tests.support.engine import DONE, failure, pause, text, tool
from tests.support.shop import Shop, refusal

BUDGET = {"limits": {"tokens_per_day": 10**6}}
CONSOLE_KEYS = [
    KEYS[-1],
    {"name": "viewer", "secret": "viewer", "role": "viewer", "sees": ["lamps"]},
    {"name": "admin", "secret": "admin", "admin": True, "sees": ["lamps"]},
    {"name": "zebra-viewer", "secret": "zebra-viewer", "role": "viewer"},
]
WITHOUT_DATA = {("GET", "/console"), ("GET", "/console/static/{folder}/{name}")}
OWN_SIGN_IN = {("POST", "/console/api/session"), ("DELETE", "/console/api/session")}
CLOCKS = ("now", "since", "counted_since")
one_teams_keys = pytest.mark.parametrize("secret", ["viewer", "admin"])


@dataclass
class Team:
    name: str
    threads: list = field(default_factory=list)
    turns: list = field(default_factory=list)
    files: list = field(default_factory=list)

    @property
    def ids(self):
        return [it[-36:] for it in (*self.threads, *self.turns, *self.files)]

    def made_up(self):
        """The same shape, of a team that never was."""
        ids = [[it[:-36] + new_id() for it in each] for each in (self.threads, self.turns, self.files)]
        return Team("never", *ids)


def requests_about(team):
    """For each route, the requests that ask for the team's data: by id, by name, or among everyone's."""
    name, agent = team.name, f"{team.name}-agent"
    filters = [{}, {"key": name}, {"agent": agent}, {"agent": "a"}, {"key": name, "agent": "a"}]
    searches = [{"q": it} for it in ("parcel", name, *team.threads, *team.turns)]
    searches += [{"q": it.replace("resp_", "req_")} for it in team.turns]
    states = [{}, {"status": "failed"}, {"status": "in_progress"}, {"user": f"{name}-user"}]
    as_the_key = {"key": name, "agent": "a", "user": f"{name}-user"}
    threads, turns = (
        [(f"threads/{it}", {}) for it in team.threads],
        [(f"turns/{it}", {}) for it in team.turns],
    )
    return {
        ("GET", "session"): [("session", {})],
        ("GET", "overview"): [
            ("overview", it | {"span": span}) for it in filters for span in ("hour", "month")
        ],
        ("GET", "report"): [
            ("report", it | {"by": by, "format": form})
            for it in filters[:2]
            for by in ("day", "key,agent,user")
            for form in ("csv", "json")
        ],
        ("GET", "threads"): [("threads", it | state) for it in filters + searches[:2] for state in states]
        + [("threads", it) for it in searches],
        ("GET", "threads/{id}"): threads,
        ("GET", "turns/{id}"): turns,
        ("GET", "files/{id}"): [(f"files/{it}", {}) for it in team.files],
        ("GET", "playground"): [
            ("playground", as_the_key | {"id": it, "key": key})
            for it in team.turns[:-1]  # the last may be running, and its stream would not end
            for key in (name, "lamps")
        ],
        ("POST", "playground"): [
            ("playground", as_the_key | more) for more in ({}, {"agent": agent}, {"withdraw": "true"})
        ],
        ("POST", "turns/{id}/cancel"): [(f"{path}/cancel", {}) for path, _ in turns],
        ("DELETE", "turns/{id}"): turns,
        ("DELETE", "threads/{id}"): threads,
    }


def walk(operator, team, methods=("GET", "POST", "DELETE")):
    """Each request's route, status and reply, less the time of day."""
    for (method, route), requests in requests_about(team).items():
        for path, query in requests if method in methods else ():
            body = {"model": query["agent"], "input": "hi", "stream": True} if route == "playground" else None
            sent = {"json": body, "headers": {"idempotency-key": new_id()}} if method == "POST" else {}
            reply = operator.request(method, path, params=query, **sent)
            is_json = reply.headers["content-type"] == "application/json"
            yield route, reply.status_code, json.dumps(timeless(reply.json())) if is_json else reply.text


def timeless(value):
    """A minute can pass between two replies, which moves the steps of a chart."""
    if isinstance(value, dict):
        if "steps" in value:
            value = value | {"steps": [step for step in value["steps"] if any(step.values())]}
        return {name: timeless(inner) for name, inner in value.items() if name not in CLOCKS}
    return list(map(timeless, value)) if isinstance(value, list) else value


@pytest.fixture
def adapter(serve, engine):
    agent = {"engine": "workflow", "url": f"{engine.url}/run", "show": ["tools"], "price": {"turn": 1}}
    callers = [
        {"name": name, "secret": name, "agents": ["a", f"{name}-agent"], **BUDGET}
        for name in ("lamps", "zebra")
    ]
    rules = [
        {"name": "everyones", "redact": {"pattern": "secret"}},
        {"name": "zebra-rule", "keys": ["zebra"], "redact": {"pattern": "stripes"}},
    ]
    agents = dict.fromkeys(("a", "lamps-agent", "zebra-agent"), agent)
    return serve(keys=[*callers, *CONSOLE_KEYS], agents=agents, rules=rules)


@pytest.fixture
def work(adapter, engine):
    """Has a team leave something of every kind, on an agent that both share and on its own."""

    def work(name, *, running=True):
        http = adapter.http(secret=name)
        shop, prompt = Shop(http, f"{name}-user"), f"{name} parcel, secret stripes"
        upload = {"file": (f"{name}.txt", name.encode())}
        file = http.post("/files", params=shop.query, files=upload, data={"purpose": "user_data"}).json()[
            "id"
        ]
        engine.script(*tool(output=name), text(name), DONE)
        said = [first := shop.say(prompt, metadata={"team": name}), shop.say(prompt, after=first.id)]
        said += [shop.say(f"{prompt} forked", after=first.id), shop.say(prompt, model=f"{name}-agent")]
        engine.script(pause(), DONE)
        said.append(shop.say(prompt))
        engine.script(failure(f"{name} broke"))
        said.append(shop.fail(prompt))
        shop.delete(shop.say(prompt).id).raise_for_status()
        if running:
            held.callback(engine.hold(name).release)
            said.append(held.enter_context(shop.running(prompt)))
        return Team(name, sorted({it.thread for it in said}), [it.id for it in said], [file])

    with contextlib.ExitStack() as held:
        yield work


def test_no_route_is_left_out(adapter):
    served = {
        (method, route.path) for route in console.all_routes(adapter.services) for method in route.methods
    }
    walked = {(method, f"/console/api/{route}") for method, route in requests_about(Team("any"))}
    assert served == walked | WITHOUT_DATA | OWN_SIGN_IN


@one_teams_keys
def test_the_other_teams_work_changes_no_reply(adapter, work, secret):
    ours, operator = work("lamps", running=False), Operator(adapter.url).sign_in(secret)
    before = list(walk(operator, ours, ["GET"]))
    assert {route for route, status, reply in before if status == 200 and "lamps" in reply} >= (
        {route for route, _, _ in before} - {"playground"}
    )
    work("zebra")
    list(walk(Operator(adapter.url).sign_in(ADMIN_SECRET), ours, ["GET"]))  # which may fill caches
    after = list(walk(operator, ours, ["GET"]))
    assert [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]] == []
    assert [found for found in after if "zebra" in found[2]] == []


@one_teams_keys
def test_what_the_other_team_has_is_like_what_never_was(adapter, engine, work, secret):
    work("lamps", running=False)
    theirs, operator = work("zebra"), Operator(adapter.url).sign_in(secret)
    everything = Operator(adapter.url).sign_in(ADMIN_SECRET)
    before, calls = list(walk(everything, theirs, ["GET"])), len(engine.requests)
    assert {route for route, _, reply in before if "zebra" in reply} == {route for route, _, _ in before}

    replies, made_up = (list(walk(operator, team)) for team in (theirs, theirs.made_up()))
    for (route, status, reply), wanted in zip(replies, made_up, strict=True):
        assert not any(it in reply for it in theirs.ids), route
        assert (route, status, reply.replace("zebra", "never")) == wanted and "zebra" not in wanted[2]
    assert list(walk(everything, theirs, ["GET"])) == before and len(engine.requests) == calls


def test_a_request_about_the_own_team_fetches_nothing_of_the_other(adapter, engine, work):
    ours, theirs = work("lamps", running=False), work("zebra", running=False)
    admin, calls = Operator(adapter.url).sign_in("admin"), len(engine.requests)
    thread = f"threads/{ours.threads[0]}"
    assert admin.read(thread, turn=theirs.turns[0][-36:]) == admin.read(thread)
    attached = [{"role": "user", "content": [{"type": "input_file", "file_id": theirs.files[0]}]}]
    for body in ({"previous_response_id": theirs.turns[0]}, {"input": attached}):
        reply = admin.play(key="lamps", user="zebra-user", **body)
        assert reply.is_client_error and refusal(reply)[1].endswith("_not_found")
    assert len(engine.requests) == calls


def test_a_viewer_changes_nothing_and_the_teams_admin_can(adapter, engine, work):
    ours, calls = work("lamps"), len(engine.requests)
    for secret in ("viewer", "zebra-viewer"):
        viewer = Operator(adapter.url).sign_in(secret)
        replies = list(walk(viewer, ours, ["POST", "DELETE"]))
        assert {(status, json.loads(reply)["error"]["code"]) for _, status, reply in replies} == {
            (403, "role_not_allowed")
        }
        statuses = [viewer.read(f"turns/{it}")["status"] for it in ours.turns]
        assert statuses == [*["completed"] * 5, "failed", "in_progress"] and len(engine.requests) == calls
        viewer.delete("session").raise_for_status()
        assert refusal(viewer.get("threads")) == (401, "not_signed_in")
    done = list(walk(Operator(adapter.url).sign_in("admin"), ours, ["POST", "DELETE"]))
    assert {route for route, status, _ in done if status == 200} == {route for route, _, _ in done}


def test_no_route_opens_without_a_sign_in(adapter, work):
    replies = walk(Operator(adapter.url), work("lamps", running=False))
    assert {status for _, status, _ in replies} == {401}
