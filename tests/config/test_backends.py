"""`[[agents.NAME.backends]]` in a config file."""

import tomllib

import pytest

from adapter.cli import main
from adapter.config.loader import parse
from adapter.engines.registry import BUILT_IN, settings_of

KEY = 'keys = [{ name = "shop", secret = "s" }]\n'
ONE, TWO = '{ url = "http://one.test" }', '{ url = "http://two.test" }'


def check(folder, text):
    (folder / "adapter.toml").write_text(KEY + text)
    return main(["check", "--config", str(folder / "adapter.toml")])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "agents.a: missing setting `url`"),
        (f'url = "http://one.test"\nbackends = [{TWO}]', "agents.a: has both `url` and `backends`"),
        (f'cancel_url = "http://one.test"\nbackends = [{TWO}]', "has both `cancel_url` and `backends`"),
        ("backends = []", "agents.a.backends: needs a backend with a `weight` above 0"),
        ('backends = [{ url = "http://one.test", weight = 0 }]', "needs a backend with a `weight` above 0"),
        (
            f'backends = [{ONE}, {TWO}, {{ url = "http://two.test/" }}]',
            "backends[2].url: backends[1] has the",
        ),
        (f"backends = {ONE}", "agents.a.backends: Expected `array`"),
        ('backends = ["http://one.test"]', "agents.a.backends[0]: Expected `object`"),
        (f"backends = [{ONE}, {{ weight = 1 }}]", "agents.a.backends[1]: missing setting `url`"),
        ('backends = [{ url = "one.test" }]', "agents.a.backends[0]: `url` must be an http"),
        ('backends = [{ url = "http://a.test", cancel_url = "" }]', "backends[0]: `cancel_url` must be an"),
        ('backends = [{ url = "http://one.test", headers = {} }]', "backends[0]: unknown setting `headers`"),
        (f"backends = [{ONE}]\nshwo = []", "agents.a: unknown setting `shwo`"),
        *(
            (f'backends = [{{ url = "http://one.test", weight = {weight} }}]', "agents.a.backends[0].weight")
            for weight in ("-1", "nan", "inf", "true", '"1"', "1000000001")
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, capsys, text, named):
    assert check(tmp_path, f'[agents.a]\nengine = "workflow"\n{text}') == 1
    assert named in capsys.readouterr().err


def test_only_an_engine_that_has_a_cancel_url_takes_one(tmp_path, capsys):
    backend = '{ url = "http://one.test", cancel_url = "http://one.test/cancel" }'
    assert check(tmp_path, f'[agents.a]\nengine = "langgraph"\nbackends = [{backend}]') == 1
    assert "backends[0].cancel_url: the engine 'langgraph' has no such setting" in capsys.readouterr().err


@pytest.mark.parametrize("engine", sorted(BUILT_IN.keys() - {"mapped"}))
def test_a_backends_settings_are_those_of_an_agent_with_its_url(tmp_path, engine):
    def agent(text):
        return parse(tomllib.loads(f'{KEY}[agents.a]\nengine = "{engine}"\n{text}'), tmp_path, settings_of)

    listed = agent(f"backends = [{ONE}, {TWO}]").agent("a").backends
    alone = [agent(f'url = "http://{name}.test"').agent("a") for name in ("one", "two")]
    assert [(backend.weight, backend.agent) for backend in listed] == [(1, settings) for settings in alone]
