"""Puts a person's answer into the shape that a pause asks for with a JSON Schema."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from adapter.engines.toolkit.loose_json import Json, as_object, json_in, string
from adapter.engines.yes_or_no import YesOrNo
from adapter.model.events import Pause
from adapter.model.turn import Answer

MOST_BRANCHES = 64
"""Of a union, and of a list of options. A schema may refer to itself."""
_FROM_JSON: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "integer": (int,),
    "number": (int, float),
}
_NAME_PART = re.compile("[A-Z]?[a-z]+|[A-Z]+")
_OFFERED = re.compile(r"""['"`](\w{1,20})['"`]|\b(\w{1,20}) ?(?=/)|(?<=/) ?(\w{1,20})\b""")
_WORDS = YesOrNo()


@dataclass(frozen=True, slots=True)
class Filled:
    value: Any
    holds_text: bool = False
    """The answer's text is in the value, so it need not follow as a message."""


def constrains(schema: Any) -> bool:
    """Whether the schema says what kind of value it wants."""
    return any(_type(each) or _options(each) for each in branches(schema))


def takes_only_text(schema: Any) -> bool:
    found = branches(schema)
    return bool(found) and all(map(_is_text, found))


def fill(schema: Json, answer: Answer) -> Filled | None:
    """A value of the schema that says what the person said. None if there is none."""
    ways = (_with_words, _with_decision) if answer.approve is None else (_with_decision, _with_words)
    found = (way(each, schema, answer) for way in ways for each in branches(schema))
    if filled := next(filter(None, found), None):
        return filled
    # A refusal is empty text, since the word "no" is true to code that only tests its answer.
    return Filled("yes" if answer.approve else "") if any(map(_is_text, branches(schema))) else None


def branches(schema: Any, root: Any = None) -> list[Json]:
    """The schema's alternatives other than null, with references followed."""
    found, pending = [], [as_object(schema)]
    definitions = as_object(as_object(root or schema).get("$defs"))
    for _ in range(MOST_BRANCHES):
        if not pending:
            break
        each = pending.pop(0)
        if reference := string(each.get("$ref")):
            pending.insert(0, as_object(definitions.get(reference.removeprefix("#/$defs/"))))
        elif isinstance(union := each.get("anyOf") or each.get("oneOf"), list):
            pending[:0] = map(as_object, union)
        elif isinstance(types := each.get("type"), list):
            pending[:0] = (each | {"type": name} for name in types)
        elif _type(each) != "null":
            found.append(each)
    return found


def choices(schema: Any, root: Any = None) -> list[Any]:
    """The values that the schema lists."""
    return [option for each in branches(schema, root) for option in _options(each)]


def offered_words(question: str, options: Any = None) -> list[str]:
    """The yes and the no that a pause with no schema names, as options or as in "(y/n)". Both, or neither."""
    quoted = ("".join(found) for found in _OFFERED.findall(question[:2000]))
    words = (options if isinstance(options, list) else list(quoted))[:MOST_BRANCHES]
    yes, no = _option_for(True, words), _option_for(False, words)
    return [yes, no] if isinstance(yes, str) and isinstance(no, str) else []


def names_consent(name: str) -> bool:
    """Whether a field that is true says yes, as `approved` and `isConfirmed` do."""
    meanings = set(_meanings(name))
    return True in meanings and False not in meanings


def _with_words(schema: Json, root: Json, answer: Answer) -> Filled | None:
    """A value that holds the answer's words. The reason for a refusal is no answer to the question."""
    if not (answer.text and (answer.typed or answer.approve)):
        return None
    if options := _options(schema):
        said = answer.text.strip().casefold()
        return next((Filled(each, True) for each in options if str(each).casefold() == said), None)
    if _is_text(schema):
        return Filled(answer.text, True)
    if type(value := json_in(answer.text)) in _FROM_JSON.get(_type(schema), ()):
        return Filled(value, True)
    fields = as_object(schema.get("properties"))
    wanted = schema.get("required") or list(fields)
    if len(wanted) == 1 and not _deciding(schema, root):
        found = (_with_words(each, root, answer) for each in _plain(fields.get(wanted[0]), root))
        return next((Filled({wanted[0]: each.value}, True) for each in found if each), None)
    return None


def _with_decision(schema: Json, root: Json, answer: Answer) -> Filled | None:
    """A value that holds the answer's decision. Text that is no yes refuses."""
    approve = bool(answer.approve)
    if _options(schema) or _type(schema) == "boolean":
        value = _option_for(approve, _options(schema) or [True, False])
        return None if value is None else Filled(value)
    if approve and not answer.typed and isinstance(given := json_in(answer.text), dict):
        return Filled(given, True) if _type(schema) == "object" else None
    if not (name := _deciding(schema, root)):
        return None
    fields = schema["properties"]
    if (decision := _option_for(approve, choices(fields[name], root) or [True, False])) is None:
        return None
    form, required = {name: decision}, schema.get("required") or ()
    remarks = [key for key, each in fields.items() if any(map(_is_text, branches(each, root)))]
    reason = "" if approve else answer.further_words
    if len(remarks) == 1 and (reason or remarks[0] in required):
        form[remarks[0]] = reason
    return Filled(form, bool(reason) and len(form) > 1) if form.keys() >= set(required) else None


def _deciding(schema: Json, root: Json) -> str | None:
    """The field of a form that holds its yes or no."""
    fields = as_object(schema.get("properties"))
    flags = [name for name, each in fields.items() if [*map(_type, branches(each, root))] == ["boolean"]]
    found = [name for name in flags if names_consent(name)]
    found += (name for name, each in fields.items() if name not in flags and _decides(choices(each, root)))
    if not found and (schema.get("required") or list(fields)) == flags:
        found = [name for name in flags if False not in _meanings(name)]
    return found[0] if len(found) == 1 else None


def _plain(schema: Any, root: Json) -> list[Json]:
    return [each for each in branches(schema, root) if "properties" not in each]


def _decides(options: list[Any]) -> bool:
    return any(_meaning(each) is not None for each in options)


def _option_for(approve: bool, options: Iterable[Any]) -> Any:
    return next((each for each in options if _meaning(each) is approve), None)


def _meaning(option: Any) -> bool | None:
    if not isinstance(option, str):
        return option if isinstance(option, bool) else None
    [read] = _WORDS.answers([Pause("", "")], option)
    return read.approve if read.is_bare else None


def _meanings(name: str) -> Iterator[bool | None]:
    return map(_meaning, _NAME_PART.findall(name))


def _options(schema: Json) -> list[Any]:
    listed = [schema["const"]] if "const" in schema else schema.get("enum")
    return listed if isinstance(listed, list) else []


def _is_text(schema: Json) -> bool:
    return _type(schema) == "string" and not _options(schema)


def _type(schema: Json) -> str:
    """A schema's type in lower case. Google's schemas write it in capitals."""
    return string(schema.get("type")).lower() or ("object" if "properties" in schema else "")
