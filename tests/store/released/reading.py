"""What the maker of a released store and its test share: the config, and every way to read the store."""

from pathlib import Path

from tests.support import serving

HERE = Path(__file__).parent
USER = "ann"
KEYED = {"json": {"model": "a", "input": "Only once", "user": USER}, "headers": {"idempotency-key": "k-1"}}
TOOLS = [{"type": "function", "name": "weather", "parameters": {"type": "object"}}]
CHAT = {"x-chat-id": "c-1"}


def keyed_in(thread_id):
    """A request whose meaning lies in a header too."""
    return KEYED | {"headers": {"idempotency-key": "k-2", "x-thread-id": thread_id}}


def config_text(store_url, engine):
    """The agent `m` is mapped, since the workflow protocol has no event for a break."""
    mapped = f"""show = ["reasoning", "tools", "sources", "files", "progress"]
client_tools = true
recognise_history = true

[agents.m]
engine = "mapped"
url = "{engine.url}/run"
mapping_file = "{HERE / "mapping.toml"}"
"""
    text = serving.config_text(store_url, engine, mapped)
    return text.replace('name = "shop"', 'name = "shop"\nchat_header = "x-chat-id"')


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
    if "made_file" in ids:
        read["made_file"] = http.get(f"/files/{ids['made_file']}/content", params={"user": USER}).text
    return read
