"""Roles and `expires`, as people write them and as `adapter check` reports them."""

from datetime import UTC, datetime, timedelta

import pytest

from adapter.cli import main
from adapter.commands import load_config

AGENT = '[agents.a]\nengine = "workflow"\nurl = "http://127.0.0.1:9/run"\n'
SHOP = '[[keys]]\nname = "shop"\nsecret = "s"\n'
SECOND = SHOP + '[[keys]]\nname = "it"\nsecret = "t"\n'
VIEWER = 'role = "viewer"\n'
JWT = '[[keys]]\nname = "web"\njwt = { issuer = "i", audience = "a", jwks_url = "https://login.invalid" }\n'
NO_DATES = ['""', '"soon"', '"31/12/2030"', '"2030-02-30"', '"20300630"', "2030", "true", "18:00:00"]


@pytest.fixture
def check(tmp_path, capsys):
    def run(keys, *arguments):
        (tmp_path / "adapter.toml").write_text(keys + "\n" + AGENT)
        status = main(["check", "--config", str(tmp_path / "adapter.toml"), *arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (SECOND + 'role = "admin"', "keys[1].role"),
        (SECOND + VIEWER + "admin = true", "keys[1]: has both `role` and `admin = true`"),
        (JWT + VIEWER, "cannot have `jwt`"),
        (SECOND + VIEWER + "agents = []", "cannot have `agents`"),
        (SECOND + VIEWER + "vars = { a = 1 }", "cannot have `vars`"),
        (SECOND + 'role = "metrics"\nlimits = { requests_per_minute = 1 }', "cannot have `limits`"),
        (SECOND + 'sees = ["shop"]', "`sees` limits the console"),
        (SECOND + 'role = "metrics"\nsees = ["shop"]', "`sees` limits the console"),
        (SECOND + VIEWER + "sees = []", "`sees` is empty"),
        (SECOND + VIEWER + 'sees = ["shpo"]', "keys[1].sees: there is no key named 'shpo'"),
        *[(SHOP + f"expires = {it}", "keys[0]: `expires` must be a date") for it in NO_DATES],
        (SHOP + "expires = 2030-06-30T18:00:00", "a time with its offset"),
    ],
)
def test_a_mistake_is_named(check, text, named):
    status, printed = check(text)
    assert status == 1 and named in printed


@pytest.mark.parametrize(
    ("written", "moment"),
    [
        ("2030-06-30", "2030-07-01T00:00Z"),
        ('"2030-06-30"', "2030-07-01T00:00Z"),
        ('"${UNTIL}"', "2030-07-01T00:00Z"),
        ("2030-06-30T18:00:00+02:00", "2030-06-30T16:00Z"),
        ('"2030-06-30 18:00z"', "2030-06-30T18:00Z"),
    ],
)
def test_the_ways_to_write_an_expiry(check, tmp_path, monkeypatch, written, moment):
    monkeypatch.setenv("UNTIL", "2030-06-30\n")
    assert check(SHOP + f"expires = {written}")[0] == 0
    assert (
        load_config(tmp_path / "adapter.toml").keys[0].expires_at
        == datetime.fromisoformat(moment).timestamp()
    )


def test_check_says_which_keys_have_expired_or_soon_will(check):
    soon = datetime.now(UTC).date() + timedelta(days=3)
    days = {"a": "2020-02-29", "b": soon, "c": "9999-12-31"}
    status, printed = check(
        "".join(f'[[keys]]\nname = "{it}"\nsecret = "{it}"\nexpires = {days[it]}\n' for it in days)
    )
    assert status == 0
    assert "key a: caller; HAS EXPIRED, at the end of 2020-02-29 UTC\n" in printed
    assert f"key b: caller; EXPIRES SOON, at the end of {soon} UTC\n" in printed
    assert "key c: caller; expires at the end of 9999-12-31 UTC\n" in printed


def test_check_takes_no_key_with_a_role_for_a_caller(check, tmp_path):
    keys = SECOND + VIEWER + 'sees = ["shop"]'
    printed = check(keys)[1]
    assert "for the keys: shop\n" in printed and "key it: viewer; sees shop\n" in printed
    (tmp_path / "body.json").write_text('{"input": "hi"}')
    trial = ["--request", str(tmp_path / "body.json")]
    assert '"key": "shop"' in check(keys, *trial)[1]
    assert "'it' has the role 'viewer'" in check(keys, *trial, "--key", "it")[1]
    assert "every key has a `role`" in check(SHOP + VIEWER, *trial)[1]
    assert "Refused with 401 key_expired" in check(SHOP + "expires = 2020-01-01", *trial)[1]
