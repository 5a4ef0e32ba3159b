"""An agent's JSON Schemas for its vars and its extra fields."""

import json

import openai
import pytest

from tests.support.adapter import BASES

SCHEMA = {
    "required": ["plan"],
    "properties": {
        "plan": {"$ref": "#/$defs/plan"},
        "cart": {"type": "array", "items": {"properties": {"count": {"minimum": 1}}}},
        "tenant": {"maxLength": 20},
        "day": {"format": "date"},
    },
    "patternProperties": {"^ui_": True},
    "additionalProperties": False,
    "$defs": {"plan": {"enum": ["free", "pro"]}},
}
MISSES = [
    ({"cart": []}, "plan", "is required"),
    ({"plan": "admin"}, "plan", 'enum: ["free","pro"]'),
    ({"plan": "pro", "cart": [{"count": 1}, {"count": 0}]}, "cart[1].count", "minimum: 1"),
    ({"plan": "pro", "ui_theme": 1, "colour": 1}, "colour", "is not taken"),
    ({"plan": "pro", "day": "31/01/2026"}, "day", "format: date"),
]


@pytest.fixture(autouse=True)
def schema_file(tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA), encoding="utf-8-sig")


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("field", ["vars", "extra_fields"])
def test_a_miss_names_the_field(serve, engine, base, field):
    create = serve(agent={f"{field}_schema": "schema.json"}).openai(base).responses.create
    for sent, name, cause in MISSES:
        with pytest.raises(openai.BadRequestError) as raised:
            create(model="a", input="hi", extra_body={field: sent})
        assert (raised.value.code, raised.value.param) == (f"invalid_{field}", f"{field}.{name}")
        assert cause in raised.value.body["message"]
    assert engine.requests == []
    assert create(model="a", input="hi", extra_body={field: {"plan": "pro"}}).status == "completed"


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"colour": False}},
        {"properties": {"colour": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}},
        {"patternProperties": {"^col": False}},
        {"additionalProperties": {"type": "integer"}},
        {"unevaluatedProperties": False},
        {"unevaluatedProperties": {"type": "integer"}},
        {"propertyNames": {"maxLength": 3}},
        {"dependentRequired": {"colour": ["shade"]}},
        {"$schema": "http://json-schema.org/draft-07/schema#", "dependencies": {"colour": ["shade"]}},
    ],
)
def test_however_a_schema_forbids_a_field_it_is_named_and_not_quoted(serve, tmp_path, schema):
    (tmp_path / "own.json").write_text(json.dumps(schema))
    create = serve(agent={"vars_schema": "own.json"}).openai().responses.create
    with pytest.raises(openai.BadRequestError) as raised:
        create(model="a", input="hi", metadata={"colour": "private"})
    assert "colour" in raised.value.message and "private" not in raised.value.message


def test_it_checks_what_the_engine_would_get_and_shows_no_locked_value(serve):
    adapter = serve(
        agent={"vars_schema": "schema.json", "vars": {"plan": "free"}},
        key={"vars": {"tenant": "a-tenant-that-callers-must-not-read"}},
        rules=[{"name": "no-debug", "remove_vars": ["debug"]}],
    )
    other = adapter.openai(secret="other").responses
    assert other.create(model="a", input="hi", metadata={"debug": "1"}).status == "completed"
    assert adapter.openai().responses.create(model="b", input="hi").status == "completed"
    with pytest.raises(openai.BadRequestError) as raised:
        adapter.openai().responses.create(model="a", input="hi")
    assert raised.value.param == "vars.tenant" and "must-not-read" not in raised.value.message
