"""Short ways to write JSON Schema."""

from typing import Any

Schema = dict[str, Any]

STRING: Schema = {"type": "string"}
BOOLEAN: Schema = {"type": "boolean"}
NUMBER: Schema = {"type": "number"}
OBJECT: Schema = {"type": "object"}
UUID: Schema = {"type": "string", "format": "uuid"}
ANYTHING: Schema = {}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def described(description: str, schema: Schema = STRING, **keywords: Any) -> Schema:
    return {"description": description, **schema, **keywords}


def one_of(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def either(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def array(items: Schema, **keywords: Any) -> Schema:
    return {"type": "array", "items": items, **keywords}


def nullable(schema: Schema) -> Schema:
    rest = {name: value for name, value in schema.items() if name != "description"}
    if not rest:
        return schema
    branches = rest["anyOf"] if rest.keys() == {"anyOf"} else [rest]
    return {name: schema[name] for name in schema.keys() - rest.keys()} | either(*branches, {"type": "null"})


def record(always: dict[str, Schema], sometimes: dict[str, Schema] | None = None) -> Schema:
    return {"type": "object", "required": list(always), "properties": always | (sometimes or {})}


def sent(required: dict[str, Schema], optional: dict[str, Schema] | None = None) -> Schema:
    """An object in a request, where a null is the same as an absent field."""
    return record(required, {name: nullable(schema) for name, schema in (optional or {}).items()})
