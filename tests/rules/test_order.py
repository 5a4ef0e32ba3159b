"""Each rule sees what those before it have changed."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.app import prepare_config
from adapter.config.loader import parse
from adapter.engines.registry import settings_of
from adapter.model.errors import ApiError
from adapter.model.request import Caller, TurnRequest
from adapter.rules.hits import Witness
from adapter.rules.input.rulebook import Rulebook
from adapter.rules.rule import compiled_rules
from adapter.turns.stage import Draft

KEY = 'the "shop" \\ é'
TABLES = {
    "keys": [{"name": KEY, "secret": "1"}, {"name": "other", "secret": "2"}],
    "agents": {name: {"engine": "workflow", "url": "http://engine.invalid"} for name in "ab"},
}
# What each gives for the vars so far: None where it cannot be evaluated.
CONDITIONS = {
    "false": lambda _: False,
    "false || false // a comment": lambda _: False,
    '"x" in vars': lambda known: "x" in known,
    '"x" in vars ? false : true': lambda known: "x" not in known,
    "vars.x == 1": lambda known: known.get("x") and True,
    "vars.x": lambda _: None,
}
RULE = st.fixed_dictionaries(
    {"action": st.sampled_from([{"set_vars": {"x": 1}}, {"remove_vars": ["x"]}])},
    optional={
        "when": st.sampled_from(list(CONDITIONS)),
        "mode": st.just("audit"),
        "keys": st.sampled_from([[KEY], ["other"]]),
        "agents": st.sampled_from([["a"], ["b"]]),
    },
)


def one_after_the_other(rules):
    known, told = {}, []
    for rule in rules:
        if rule.get("keys") == ["other"] or rule.get("agents") == ["b"]:
            continue
        holds = CONDITIONS[rule["when"]](known) if "when" in rule else True
        if holds is not False:
            told.append((rule["name"], holds is None))
        if holds is None and "mode" not in rule:
            return None, told
        if holds and "mode" not in rule:
            known = rule.get("set_vars", {})
    return known, told


class Told(Witness, list):
    def hit(self, draft, rule, side, action):
        self.append((rule.name, False))

    def failed(self, draft, rule, side, cause):
        self.append((rule.name, True))


def as_run(rules):
    loaded, told = prepare_config(parse(TABLES | {"rules": rules}, Path(), settings_of)), Told()
    request = TurnRequest(id="1", caller=Caller(KEY, None, frozenset("a")), model="a", items=[])
    empty = {
        "reasons": [],
        "history": [],
        "instructions": "",
        "vars": {},
        "extra_fields": {},
        "attachments": (),
    }
    draft = Draft(request=request, agent=loaded.agents["a"], prompt="hi", **empty)
    try:
        Rulebook(compiled_rules(loaded.config, loaded.agents, told)).apply(draft)
    except ApiError:
        return None, told
    return draft.vars, told


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(RULE, min_size=1, max_size=16))
def test_any_rules_give_what_they_would_one_after_the_other(drawn):
    rules = [
        {"name": str(number), **rule["action"], **{name: rule[name] for name in rule.keys() - {"action"}}}
        for number, rule in enumerate(drawn)
    ]
    assert as_run(rules) == one_after_the_other(rules)


def test_the_last_of_many_rules_fires():
    rules = [{"name": str(number), "when": "false", "set_vars": {"x": 1}} for number in range(40)]
    rules[-1]["when"] = "true"
    assert as_run(rules) == ({"x": 1}, [("39", False)])
