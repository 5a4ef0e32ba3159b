"""Wrong secrets at sign-in are limited, at no cost to anyone else."""

import tracemalloc

import pytest

from adapter.api.auth.source import Source
from adapter.console.guesses import MOST_COUNTS, PER_CLIENT, PER_PEER, WINDOW_SECONDS, Guesses
from tests.support.console import ADMIN_SECRET, KEYS, Operator

LONG_SECRET = "s" * 32


@pytest.fixture
def adapter(serve):
    return serve(keys=[*KEYS, {"name": "long", "secret": LONG_SECRET, "admin": True}])


@pytest.fixture
def offer(adapter):
    with Operator(adapter.url) as client:

        def offer(secret="guess", forwarded=None):
            headers = {"x-forwarded-for": forwarded} if forwarded else {}
            return client.post("session", json={"secret": secret}, headers=headers)

        yield offer


def test_past_the_limit_a_guess_learns_nothing(offer, logs):
    assert [offer().status_code for _ in range(PER_CLIENT)] == [401] * PER_CLIENT
    for reply in (offer(), offer(ADMIN_SECRET), offer("x" * 64), offer(ADMIN_SECRET + " " * 32)):
        assert (reply.status_code, reply.json()["error"]["code"]) == (429, "rate_limit_exceeded")
        assert 0 < int(reply.headers["retry-after"]) <= WINDOW_SECONDS
        assert f"in {reply.headers['retry-after']} s" in reply.json()["error"]["message"]
        assert "set-cookie" not in reply.headers
    assert [line["event"] for line in logs].count("console_sign_in_refused") == PER_CLIENT


def test_right_secrets_are_not_counted(offer):
    assert {offer(ADMIN_SECRET).status_code for _ in range(PER_CLIENT + 1)} == {200}


def test_a_proxys_clients_are_counted_apart_and_share_a_larger_limit(adapter, operator, offer):
    for number in range(PER_CLIENT):
        offer(forwarded=f"198.51.100.{number}, 192.0.2.1")
    assert [offer(ADMIN_SECRET, f"192.0.2.{host}").status_code for host in (1, 2)] == [429, 200]
    statuses = [offer(forwarded=f"203.0.113.{host}").status_code for host in range(PER_PEER - PER_CLIENT + 1)]
    assert statuses == [401] * (PER_PEER - PER_CLIENT) + [429]

    assert offer(LONG_SECRET).status_code == 200
    assert operator.play().status_code == 200
    assert adapter.openai().responses.create(model="a", input="hi").output_text == "re: hi"


def test_the_wait_ends_a_minute_after_the_first_guess():
    now, source = 0, Source.of("192.0.2.1", "")
    guesses, waits = Guesses(lambda: now), []
    for now in range(PER_CLIENT):  # noqa: B007
        guesses.add(source)
    for now in (10, 59, 60):  # noqa: B007
        waits.append(guesses.wait(source))
    assert waits == [50, 1, 0]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("2001:db8::1", "2001:db8::ffff:2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
        ("::ffff:192.0.2.1", "192.0.2.1", True),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
        ("fe80::1%eth0", "fe80::2", True),
        ("no address", "x" * 9000, True),
    ],
    ids=range(6),
)
def test_one_host_is_one_source(one, other, same):
    assert (Source.of(one, one) == Source.of(other, other)) is same


def test_more_addresses_take_no_more_memory():
    guesses, taken = Guesses(lambda: 0), []
    tracemalloc.start()
    for start in (0, MOST_COUNTS):
        for number in range(start, start + MOST_COUNTS):
            guesses.add(Source(str(number), ""))
        taken.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert taken[1] < 1.4 * taken[0] < 12 << 20
