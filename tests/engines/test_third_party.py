"""The connector of docs/connectors.md, found through its entry point as the page says."""

import json
import subprocess
import sys
import tomllib

import httpx
import openai
import pytest
import respx

from adapter.engines import ConfigError
from adapter.engines.registry import connector
from tests.engines.calls import say
from tests.support.manual import snippet, snippets
from tests.support.processes import UV

PROJECT, CONFIG = snippets("docs/connectors.md", "toml")
MODULE = snippet("docs/connectors.md", "python")
AGENT = tomllib.loads(CONFIG)["agents"]["support"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed packages."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    yield folder
    sys.modules.pop("adapter_helpdesk", None)


def place(site, module=MODULE, name="helpdesk"):
    """Leaves what an installer would, without the network that building needs."""
    [(group, points)] = tomllib.loads(PROJECT)["project"]["entry-points"].items()
    points = {name: points["helpdesk"]}
    about = site / "adapter_helpdesk-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: adapter-helpdesk\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("\n".join([f"[{group}]", *map(" = ".join, points.items())]))
    (site / "adapter_helpdesk.py").write_text(module)


def install(site):
    source = site.with_name("helpdesk")
    source.mkdir()
    (source / "pyproject.toml").write_text(PROJECT)
    (source / "adapter_helpdesk.py").write_text(MODULE)
    command = snippet("docs/connectors.md", "sh").split()
    subprocess.run([UV, *command, "--python", sys.executable, "--target", site], cwd=site.parent, check=True)


def lines(*events):
    return httpx.Response(200, text="\n".join(map(json.dumps, events)))


@pytest.mark.parametrize("add", [place, pytest.param(install, marks=pytest.mark.install)])
def test_the_example_has_memory_survives_a_lost_ticket_and_reports_failure(add, site, serve):
    add(site)
    desk = respx.Router()
    ask = desk.post(f"{AGENT['url']}/ask")
    ask.side_effect = [
        lines({"ticket": "t1"}, {"words": "One"}, {"end": True}),
        httpx.Response(404),
        lines({"ticket": "t2"}, {"words": "Two"}, {"end": True}),
        lines({"problem": "closed"}),
    ]
    client = serve(agents={"agent": AGENT}, transport=httpx.MockTransport(desk.async_handler)).openai()

    first = say(client, "first")
    second = say(client, "second", first)
    with pytest.raises(openai.APIError):
        say(client, "third", second)

    assert (first.output_text, second.output_text) == ("One", "Two")
    reseeded = "<history>\n<user>first</user>\n<assistant>One</assistant>\n</history>\n\nsecond"
    assert [json.loads(call.request.content) for call in ask.calls] == [
        {"question": question, "ticket": ticket, "queue": "lamps"}
        for question, ticket in [("first", None), ("second", "t1"), (reseeded, None), ("third", "t2")]
    ]


@pytest.mark.parametrize(
    ("module", "changes", "words"),
    [
        (MODULE, {"queu": "lamps"}, "agents.support: unknown setting `queu`"),
        (MODULE, {"engine": "help-desk"}, "no engine named 'help-desk'; choose one of .*, helpdesk"),
        ("import not_installed", {}, "'helpdesk' cannot be loaded: No module named 'not_installed'"),
        ("class HelpDesk: ...", {}, "not a subclass of adapter.engines.Engine"),
    ],
    ids=["mistyped setting", "mistyped engine", "missing dependency", "no connector"],
)
def test_a_connector_that_cannot_be_used_stops_the_start(module, changes, words, site, serve):
    place(site, module)

    with pytest.raises(ConfigError, match=words):
        serve(agents={"support": AGENT | changes})


@pytest.mark.parametrize("name", ["auth", "proxy", "backends", "answer", "think_tags", "client_tools"])
def test_a_setting_that_the_adapter_has_too_stops_the_start(name, site, serve):
    place(site, MODULE.replace("    queue: ", f"    {name}: "))

    with pytest.raises(ConfigError, match=f"'helpdesk' declares `{name}`, which is a setting of the adapter"):
        serve(agents={"support": AGENT})


def test_a_secret_setting_of_its_own_is_hidden_in_an_error(site, serve):
    place(site, MODULE.replace("    queue: ", "    api_key: str\n    queue: "))
    agent = AGENT | {"api_key": "sesame-open-up", "expose_errors": True}
    refuse = httpx.MockTransport(lambda _: lines({"problem": "sesame-open-up is wrong"}))

    with pytest.raises(openai.APIError, match=r"Cause: \[hidden\] is wrong"):
        say(serve(agents={"agent": agent}, transport=refuse).openai(), "first")


@pytest.mark.parametrize("name", ["agno", "langgraph"])
def test_the_name_of_a_built_in_engine_is_refused_where_a_config_uses_it(name, site):
    place(site, name=name)

    assert connector("workflow").__name__ == "Workflow"
    with pytest.raises(ConfigError, match=f"helpdesk:HelpDesk has the name of the built-in engine '{name}'"):
        connector(name)
