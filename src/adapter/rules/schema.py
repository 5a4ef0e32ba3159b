"""An agent's JSON Schema for its vars or its extra fields."""

from pathlib import Path
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from adapter.engines.agent import Agent
from adapter.model.errors import ApiError, ConfigError
from adapter.model.events import as_text
from adapter.turns.stage import Draft, Stage

SHOWN_CHARACTERS = 200
_UNKNOWN = "is not taken by this agent. Leave it out"
# For these the library's message names the field, and quotes no value.
_NAMES_ONLY = ("dependentRequired", "dependencies", "unevaluatedProperties")


class Schemas(Stage):
    """Checks a turn's vars and extra fields against its agent's schemas."""

    def __init__(self, agents: dict[str, Agent]) -> None:
        self._schemas: dict[tuple[str, str], Schema] = {}
        for agent in agents.values():
            paths = {"vars": agent.settings.vars_schema, "extra_fields": agent.settings.extra_fields_schema}
            for field, path in paths.items():
                try:
                    if path:
                        self._schemas[agent.name, field] = Schema(field, path)
                except ConfigError as error:
                    raise ConfigError(f"agents.{agent.name}.{field}_schema: {error}") from None

    def apply(self, draft: Draft) -> None:
        for field, value in (("vars", draft.vars), ("extra_fields", draft.extra_fields)):
            if schema := self._schemas.get((draft.agent.name, field)):
                schema.check(value)


class Schema:
    def __init__(self, field: str, path: Path) -> None:
        """`field` is `vars` or `extra_fields`."""
        self._field = field
        try:
            schema = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict)
            names_draft = isinstance(schema.get("$schema"), str)
            kind = validator_for(schema if names_draft else {}, Draft202012Validator)
            kind.check_schema(schema)
            root = Resource.from_contents(schema, DRAFT202012)
            _prepare(root, Registry().resolver_with_root(root))
        except OSError as error:
            raise ConfigError(f"{path} cannot be read: {error.strerror}") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ConfigError(f"{path} is not a JSON object in UTF-8: {error}") from None
        except SchemaError as error:
            raise ConfigError(f"{path} is not a JSON Schema: at {error.json_path}, {error.message}") from None
        except Unresolvable as error:
            raise ConfigError(
                f"{path}: a `$ref` must point inside this file; {error.ref!r} does not"
            ) from None
        # With no registry of its own, the library would fetch a remote `$ref`.
        self._validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def check(self, value: dict[str, Any]) -> None:
        first = next(self._validator.iter_errors(value), None)
        if first is None:
            return
        path, cause = _explain(best_match([first]))
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        param = (self._field + steps)[:SHOWN_CHARACTERS]
        raise ApiError(400, f"invalid_{self._field}", f"`{param}` {cause}.", param)


def _explain(error: ValidationError) -> tuple[list[str | int], str]:
    """The library's own message quotes the value, which may be a locked var that the caller must not read."""
    path: list[str | int] = list(error.absolute_path)
    given: Any = error.instance
    wanted: Any = error.validator_value
    if "propertyNames" in error.absolute_schema_path and isinstance(given, str):
        return [*path, given], _UNKNOWN
    if error.validator in _NAMES_ONLY:
        return path, f"does not meet this agent's schema: {error.message[:SHOWN_CHARACTERS]}"
    if error.validator == "required" and isinstance(wanted, list):
        return [*path, next(name for name in wanted if name not in given)], "is required by this agent"
    if error.validator == "additionalProperties":
        schema: Any = error.schema
        known = {"patternProperties": dict.fromkeys(schema.get("patternProperties", ()), True)}
        alone = Draft202012Validator(known | {"additionalProperties": False})
        unlisted = (name for name in given if name not in schema.get("properties", ()))
        return [*path, next(name for name in unlisted if not alone.is_valid({name: 0}))], _UNKNOWN
    if error.validator == "not" and wanted == {}:
        return path, _UNKNOWN
    return (
        path,
        f"does not meet this agent's schema ({error.validator}: {as_text(wanted)[:SHOWN_CHARACTERS]})",
    )


def _prepare(resource: Resource[Any], resolver: Any) -> None:
    resolver, schema = resolver.in_subresource(resource), resource.contents
    if not isinstance(schema, dict):
        return
    # The library follows a `$ref` only when a value gets there, which would be in some caller's turn.
    if isinstance(target := schema.get("$ref"), str):
        resolver.lookup(target)
    # It names no field whose schema is `false`, but does for the long way to say so.
    for fields in (schema.get("properties", {}), schema.get("patternProperties", {})):
        fields |= {name: {"not": {}} for name, inner in fields.items() if inner is False}
    for inner in resource.subresources():
        _prepare(inner, resolver)
