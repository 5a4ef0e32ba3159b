"""The console on two replicas, with no sticky sessions."""

import pytest

from tests.support.console import KEYS, Operator
from tests.support.processes import wait_until

pytestmark = pytest.mark.postgres


def test_one_sign_in_sees_and_stops_a_turn_from_either_replica(serve, postgres, engine):
    store = {"url": postgres.new_database()}
    first, second = (serve(keys=KEYS, store=store) for _ in range(2))
    here, there = Operator(first.url).sign_in(), Operator(second.url)
    there.cookies, there.headers = here.cookies, here.headers
    engine.hold("so far")
    body = {"model": "a", "input": "slow", "stream": True}
    with here.stream("POST", "playground?key=shop&agent=a", json=body) as reply:
        turn = f"turns/{reply.headers['x-response-id']}"
        assert wait_until(lambda: there.read(turn)["items"])[0]["text"] == "so far"
        assert there.read("overview")["running_count"] == 1
        assert there.post(f"{turn}/cancel").json() == {"cancelled": True}
        assert b'"response.incomplete"' in reply.read()
    read_again = second.http().get(f"/responses/{reply.headers['x-response-id']}")
    assert turn.endswith(here.read("threads", q=read_again.headers["x-request-id"])["open"]["turn"])
    there.delete("session").raise_for_status()
    assert here.get("session").status_code == 401
