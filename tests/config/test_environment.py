"""`${NAME}` gives a number or a truth value where a setting wants one, and text everywhere else."""

import tomllib
from pathlib import Path

import pytest

from adapter.config.loader import parse
from adapter.engines.agent import Agent
from adapter.engines.registry import settings_of
from adapter.model.errors import ConfigError

KEY = '[[keys]]\nname = "shop"\nsecret = "secret"\n'
AGENT = '[agents.a]\nengine = "workflow"\nurl = "http://engine.example/run"\n'
PORT = KEY + AGENT + '[metrics]\nport = "${IT}"'


@pytest.fixture
def load(monkeypatch):
    def with_variable(text, value):
        monkeypatch.setenv("IT", value)
        return parse(tomllib.loads(text), Path("/etc/adapter"), settings_of)

    return with_variable


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (PORT, "9464"),
        (KEY + AGENT + '[server]\ndrain_seconds = "${IT}"', "2.5"),
        (KEY + AGENT + '[store]\nretention_days = "${IT}"', "30"),
        (KEY + AGENT + '[limits]\nbody_bytes = "${IT}"', "1_000_000"),
        (KEY + 'limits = { tokens_per_day = "${IT}" }\n' + AGENT, "5000"),
        (KEY + 'admin = "${IT}"\n' + AGENT, "false"),
        (KEY + AGENT + 'turns_at_once = "${IT}"', "4"),
        (KEY + AGENT.replace("workflow", "a2a") + 'replay = "${IT}"', "true"),
        (KEY + AGENT.replace("url", 'backends = [{ weight = "${IT}", url').rstrip() + " }]", "3"),
        (
            KEY
            + AGENT
            + '[[rules]]\nname = "r"\nwhen = "true"\nreject = { message = "no", status = "${IT}" }',
            "451",
        ),
    ],
)
def test_it_is_as_if_the_value_were_written_there(load, text, value):
    assert load(text, value) == load(text.replace('"${IT}"', value), "")


@pytest.mark.parametrize("value", ["9464\n", "9464\r", " 9464 "])
def test_space_around_a_number_is_ignored(load, value):
    assert load(PORT, value).metrics.port == 9464


@pytest.mark.parametrize("value", ["0042", "42", "true", "1e3"])
def test_text_stays_text(load, value):
    text = KEY.replace('"secret"', '"${IT}"') + AGENT + 'instructions = "${IT}"\nvars = { n = ["${IT}"] }'
    config = load(text, value)
    found = [config.keys[0].secret, config.agent("a").instructions, *config.agent("a").vars["n"]]
    assert [(type(each), each) for each in found] == [(str, value)] * 3


def test_a_mapping_in_the_config_takes_numbers_and_text(load):
    mapping = """
    [agents.a.mapping]
    request = { body = { code = "${IT}", text = "{{ prompt }}" } }
    follow = { method = "GET", url = "http://engine.example/result", poll_seconds = "${IT}" }
    rules = [{ text = "event.text", done = true }]
    """
    text = KEY + AGENT.replace("workflow", "mapped") + mapping
    config = load(text, "2")
    Agent("a", config.agent("a"), config.limits, None, None)
    config = load(text, "soon")
    with pytest.raises(ConfigError, match="poll_seconds: the environment variable IT must hold a number"):
        Agent("a", config.agent("a"), config.limits, None, None)


@pytest.mark.parametrize(
    ("text", "value", "complaint"),
    [
        (PORT, "sk-secret", "metrics.port: the environment variable IT must hold a whole number"),
        (PORT, "80.5", "metrics.port: the environment variable IT must hold a whole number"),
        (PORT, "true", "metrics.port: the environment variable IT must hold a whole number"),
        (PORT, "80\nhost = 1", "metrics.port: the environment variable IT must hold a whole number"),
        (PORT, "", "metrics.port: the environment variable IT must hold a whole number, but is empty"),
        (PORT, "70000", "metrics.port: Expected `int` <= 65535 (from the environment variable IT)"),
        (PORT.replace("${IT}", "80"), "", "metrics.port: Expected `int`, got `str`"),
        (
            KEY + 'admin = "${IT}"\n' + AGENT,
            "no",
            "keys[0].admin: the environment variable IT must hold true or false",
        ),
        (
            KEY + AGENT + 'turns_at_once = "${IT}"',
            "0",
            "agents.a.turns_at_once: Expected `int` >= 1 (from the environment variable IT)",
        ),
    ],
)
def test_a_wrong_value_is_named_with_its_variable_and_is_not_quoted(load, text, value, complaint):
    with pytest.raises(ConfigError) as raised:
        load(text, value)
    assert str(raised.value) == complaint
