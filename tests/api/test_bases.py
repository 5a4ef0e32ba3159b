"""The differences among the three bases."""

import pytest

from tests.support.adapter import AGENT, BASES, PLAIN, STATEFUL
from tests.support.shop import Shop, refusal, user


def test_model(adapter, engine):
    stateful, agent, plain = (Shop(adapter.http(base)) for base in BASES)
    assert stateful.say(model=None).body["model"] == engine.last["input"]["model"] == "agent"
    assert stateful.say(model="x").body["model"] == agent.say(model="x").body["model"] == "x"
    for shop in (agent, plain):
        assert (
            refusal(shop.post(model=None))
            == refusal(shop.post(model=""))
            == (400, "missing_required_parameter")
        )
    assert refusal(plain.post(model="x")) == (404, "model_not_found")


def test_only_the_agent_base_is_strict_about_metadata(adapter):
    stateful, agent, plain = (Shop(adapter.http(base)) for base in BASES)
    for metadata in ({"n": 1}, {"k" * 65: ""}, {"k": "v" * 513}, {str(n): "" for n in range(17)}):
        assert refusal(agent.post(metadata=metadata)) == (400, "invalid_metadata")
        assert (
            stateful.post(metadata=metadata).status_code == plain.post(metadata=metadata).status_code == 200
        )
    assert agent.post(metadata={f"{n:64}": "v" * 512 for n in range(16)}).status_code == 200


@pytest.mark.parametrize("base", BASES)
def test_what_metadata_shows(adapter, base):
    shop = Shop(adapter.http(base))
    first = shop.say(metadata={"m": "1"}, vars={"v": [2]})
    second = shop.say(after=first.id)
    shop.say(after=second.id, vars={})
    shown = [{"m": "1", "v": "[2]"}] * 2 if base == STATEFUL else [{"m": "1"}, {}]
    assert [shop.read(said.id).body["metadata"] for said in (first, second)] == shown


@pytest.mark.parametrize("base", BASES)
def test_how_long_system_messages_hold(adapter, engine, base):
    shop = Shop(adapter.http(base))
    first = shop.say([{"role": "system", "content": "A"}, {"role": "developer", "content": "B"}, user("1")])
    shop.say("2", thread=first.thread)
    shop.say([{"role": "system", "content": "C"}, user("3")], thread=first.thread)
    last = shop.say("4", thread=first.thread)
    held = ["A\n\nB", "", "C", ""] if base == STATEFUL else ["A\n\nB", "A\n\nB", "C", "C"]
    assert [sent["instructions"] for sent in engine.requests] == held
    assert first.body["instructions"] is None
    assert shop.transcript(last.id) == ["1", "re: 1", "2", "re: 2", "3", "re: 3", "4"]


@pytest.mark.parametrize("base", BASES)
def test_only_the_agent_base_flags_a_cancel(adapter, engine, base):
    shop = Shop(adapter.http(base))
    engine.hold()
    with shop.running() as turn:
        flags = [shop.cancel(turn.id).json().get("cancelled") for _ in range(2)]
    assert flags == ([True, False] if base == AGENT else [None, None])


def test_input_items_are_paged_except_under_the_stateful_base(adapter):
    said = Shop(adapter.http()).say([user(str(n)) for n in range(25)])

    def listed(base, **query):
        body = Shop(adapter.http(base)).get(f"/responses/{said.id}/input_items", **query).json()
        assert (body["first_id"], body["last_id"]) == (body["data"][0]["id"], body["data"][-1]["id"])
        return [int(item["content"][0]["text"]) for item in body["data"]], body["has_more"], body["last_id"]

    assert listed(STATEFUL, limit=2, order="desc")[:2] == (list(range(25)), False)
    for base in (AGENT, PLAIN):
        numbers, more, last = listed(base)
        assert (numbers, more) == (list(range(24, 4, -1)), True)
        assert listed(base, after=last)[:2] == ([4, 3, 2, 1, 0], False)
        assert listed(base, after=last, order="asc", limit=2)[:2] == ([6, 7], True)
    for query in ({"limit": 0}, {"limit": 101}, {"order": "up"}, {"after": "msg_1"}):
        assert refusal(Shop(adapter.http()).get(f"/responses/{said.id}/input_items", **query)) == (
            400,
            "invalid_value",
        )


def test_a_thread_goes_on_under_any_base(adapter, engine):
    said = None
    for base in BASES:
        said = Shop(adapter.http(base)).say(after=said and said.id)
    assert (engine.session, engine.history) == ("s1", [])
    assert [Shop(adapter.http(base)).read(said.id).body for base in BASES] == [said.body] * 3


def test_models_are_the_keys_agents(serve):
    adapter = serve(key={"agents": ["a"]})
    assert [model.id for model in adapter.openai().models.list()] == ["a"]
    assert [model.id for model in adapter.openai(secret="other").models.list()] == ["a", "b"]
    assert [model.id for model in adapter.openai(AGENT, agent="b", secret="other").models.list()] == ["b"]
    assert adapter.openai().models.retrieve("a").id == "a"
    assert refusal(adapter.http().get("/models/b")) == (404, "model_not_found")


def test_unknown_routes_and_methods_get_the_error_object(adapter):
    assert refusal(adapter.http().get("/nothing")) == (404, "unknown_route")
    reply = adapter.http().put("/responses")
    assert (refusal(reply), reply.headers["allow"]) == ((405, "method_not_allowed"), "POST")


def test_probes_need_no_key(adapter):
    http = adapter.http("", secret=None)
    assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert http.head("/healthz").headers["x-request-id"]
