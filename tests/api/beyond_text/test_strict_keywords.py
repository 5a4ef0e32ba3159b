"""What a strict schema may hold, and that all of it is checked."""

import json

from tests.support.engine import DONE, text
from tests.support.schemas import data, wanting
from tests.support.shop import refusal

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
TREE = {"type": "object", "properties": {"leaves": {"type": "array", "items": {"$ref": "#"}}}}
# A schema, a value that fits, one that does not, and what the error says of that.
CHECKED = [
    ({"pattern": "^(?!x)"}, "a", "x", "`$` breaks `pattern`"),
    ({"pattern": "(?<=a)b"}, "ab", "cb", "`pattern`"),
    ({"pattern": r"^(.)\1$"}, "aa", "ab", "`pattern`"),
    ({"pattern": r"^\p{L}+$"}, "Zoë", "Z0", "`pattern`"),
    ({"pattern": "^(a+)+$"}, "aa", "a" * 100 + "!", "`pattern`"),
    (
        {"patternProperties": {"^n": {"type": "integer"}}},
        {"n1": 1, "s": ""},
        {"n1": ""},
        "`$.n1` breaks `type`",
    ),
    ({"uniqueItems": True}, [1, True], [1, 1.0], "`uniqueItems`"),
    ({"uniqueItems": True}, [], [*([n] for n in range(20_000)), [0]], "`uniqueItems`"),
    (
        {"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False},
        {"a": 1},
        {"b": 1},
        "`unevaluatedProperties`",
    ),
    ({"prefixItems": [{}], "unevaluatedItems": False}, [1], [1, 2], "`unevaluatedItems`"),
    ({"properties": {"a": False}}, {}, {"a": 1}, "`$.a` breaks `false`"),
    ({"multipleOf": 0.01}, 19.99, 19.995, "`multipleOf`"),
    (TREE, {"leaves": [{"leaves": []}]}, {"leaves": [{"leaves": [1]}]}, "`$.leaves[0].leaves[0]`"),
    ({"$dynamicAnchor": "n", "type": "array", "items": {"$dynamicRef": "#n"}}, [[]], [1], "`$[0]`"),
    ({"$defs": {"a": {"$anchor": "n", "type": "string"}}, "$ref": "#n"}, "a", 1, "`type`"),
    ({"$schema": DRAFT_7, "items": [{"type": "string"}]}, ["a", 1], [1], "`$[0]`"),
    ({"format": "email"}, "ada@example.com", "ada", "`format`"),
    ({"format": "date-time"}, "2030-01-02T10:00:00", "2030-02-30T10:00:00Z", "`format`"),
    ({"format": "time"}, "10:00:00+01:00", "ten", "`format`"),
    ({"format": "duration"}, "PT1H0.5S", "an hour", "`format`"),
    ({"format": "our-own", "type": "string"}, "a", 1, "`type`"),
    # Not standard, but common.
    ({"$ref": "#/$defs/Page[Café 1]", "$defs": {"Page[Café 1]": {"type": "string"}}}, "a", 1, "`type`"),
    (
        {"$id": "My order", "properties": {"$id": {"const": {"$id": 1}}}},
        {"$id": {"$id": 1}},
        {"$id": {}},
        "`const`",
    ),
    ({"$schema": "urn:our-own", "type": "string"}, "a", 1, "`type`"),
    ({"pattern": r"\A[\w-\.]{2,3}{x}\Z"}, "a-.{x}", "a!{x}", "`pattern`"),
]


def test_each_keyword_is_checked(shop, engine):
    for schema, fitting, other, cause in CHECKED:
        engine.script(data(fitting), DONE)
        assert json.loads(shop.say(**wanting(schema)).texts[0]) == fitting
        engine.script(data(other), DONE)
        reply = shop.post(**wanting(schema))
        assert refusal(reply) == (424, "invalid_output") and cause in reply.json()["error"]["message"], schema


def test_a_schema_that_is_none_is_refused_with_its_cause_before_the_engine_is_called(shop, engine):
    for schema, cause in [
        ({"properties": {"a": {"type": "text"}}}, "at `$.properties.a.type`"),
        ({"required": "a"}, "at `$.required`"),
        ({"pattern": "("}, "at `$.pattern`"),
        ({"$ref": "#/$defs/gone"}, "/$defs/gone"),
        ({"$ref": "#/definitions/0", "definitions": [{}]}, "at `$.definitions`"),
    ]:
        reply = shop.post(**wanting(schema))
        assert refusal(reply) == (400, "invalid_json_schema") and cause in reply.json()["error"]["message"]
    assert engine.requests == []


def test_a_schema_fetches_nothing(shop, engine, tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    for url in (f"{engine.url}/run", path.as_uri()):
        for schema in (
            {"items": {"$ref": url}},
            {"$dynamicRef": url},
            {"$id": f"{url}x", "$ref": url.rpartition("/")[2]},
        ):
            assert refusal(shop.post(**wanting(schema))) == (400, "invalid_json_schema"), schema
    assert engine.requests == []


def test_json_that_cannot_be_read_says_why(shop, engine):
    for answer, cause in [("[" * 50_000 + "]" * 50_000, "nests too deeply"), ("1e999", "out of range")]:
        engine.script(text(answer), DONE)
        assert cause in shop.post(**wanting({})).json()["error"]["message"]


def test_a_tools_parameters_and_a_schema_that_is_not_strict_are_only_passed_on(serve, engine):
    broken = {"type": "text", "pattern": "("}
    tools = [{"type": "function", "name": "f", "parameters": broken, "strict": True}]
    client = serve(agent={"client_tools": True}).openai()
    client.responses.create(model="a", input="hi", tools=tools, **wanting(broken, strict=False))
    assert engine.last["format"]["schema"] == engine.last["tools"][0]["parameters"] == broken
