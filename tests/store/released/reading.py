"""What the maker of a released store and its test share: the config, and every way to read the store."""

from pathlib import Path

from tests.support import serving

HERE = Path(__file__).parent
USER = "ann"
KEYED = {"json": {"model": "a", "input": "Only once", "user": USER}, "headers": {"idempotency-key": "k-1"}}


def config_text(store_url, engine):
    """The agent `m` is mapped, since the workflow protocol has no event for a break."""
    mapped = f"""show = ["reasoning", "tools"]
recognise_history = true

[agents.m]
engine = "mapped"
url = "{engine.url}/run"
mapping_file = "{HERE / "mapping.toml"}"
"""
    return serving.config_text(store_url, engine, mapped)


def everything(http, ids):
    """Each route's reply, by its path."""
    responses = [f"/responses/{value}" for value in ids.values() if value.startswith("resp_")]
    lists = ["/threads?", "/usage?", "/files?", "/search?q=lampe&", "/search?q=keep&", "/search?q=forget&"]
    read = {}
    for path in [*lists, *(path + end for path in responses for end in ("?", "/input_items?"))]:
        read[path] = http.get(f"{path}user={USER}").json()
    for path in responses:
        with http.stream("GET", path, params={"stream": "true", "user": USER}) as reply:
            read[f"{path}?stream"] = list(serving.events_of(reply))
    parts = read[f"/responses/{ids['first']}/input_items?"]["data"][0]["content"]
    for path in (f"/files/{part['file_id']}/content" for part in parts[1:]):
        read[path] = http.get(path, params={"user": USER}).text
    return read
