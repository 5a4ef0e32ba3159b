"""The page on spending, from its config to its report."""

import datetime
import json
import time
import tomllib

from tests.api.removing.steps import config_of
from tests.api.spending.steps import reporting
from tests.support.adapter import SECRET
from tests.support.manual import snippet
from tests.support.shell import paste
from tests.support.shop import Shop


def test_the_report_and_a_keys_own_totals(serve, engine, monkeypatch, tmp_path):
    now = time.time
    ahead = datetime.datetime(2027, 1, 20, 12, tzinfo=datetime.UTC).timestamp() - now()
    monkeypatch.setattr(time, "time", lambda: now() + ahead)
    monkeypatch.setenv("ADAPTER_KEY", SECRET)
    adapter = serve(
        **tomllib.loads(snippet("docs/spending.md", "toml").replace("http://127.0.0.1:9000", engine.url))
    )
    for user in ("ann", "bob", "ann"):
        engine.script(*reporting(1000, 200, 400))
        Shop(adapter.http(), user).say(model="support")
    config_of(adapter)

    command = snippet("docs/spending.md", "sh", "The report").strip()
    assert paste(f"{command} --to 2027-01-20", tmp_path) == snippet("docs/spending.md", "text")
    curl = snippet("docs/spending.md", "sh", "A key's own totals").replace(
        "http://127.0.0.1:8080", adapter.url
    )
    assert json.loads(paste(curl, tmp_path)) == json.loads(snippet("docs/spending.md", "json"))
