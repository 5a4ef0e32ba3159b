"""Rewrites what people and generators often put in a schema, and the standard does not allow."""

import re
from typing import Any
from urllib.parse import quote

_VALUES = frozenset({"const", "enum", "default", "examples"})
_BY_NAME = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
_KNOWN_DRAFT = re.compile(r"https?://json-schema\.org/(?:draft-0[467]|draft/2019-09|draft/2020-12)/schema#?")
_PATTERN_PART = re.compile(r"\\[pPu]\{[^}]*\}|\\[dswDSW]-|\\.|\{[0-9]+(?:,[0-9]*)?\}|[{}]")
_STANDARD_PARTS = {"{": r"\{", "}": r"\}", r"\A": "^", r"\Z": "$", r"\z": "$"} | {
    rf"\{kind}-": rf"\{kind}\-" for kind in "dswDSW"
}


def standardised(schema: Any) -> Any:
    """The schema with its references escaped, its patterns in strict ECMA-262, and no `$id` or own draft."""
    if type(schema) is list:
        return [standardised(inner) for inner in schema]
    if type(schema) is not dict:
        return schema
    standard = {}
    for keyword, inner in schema.items():
        match keyword, inner:
            case "$id", _:
                continue
            case "$schema", str() if not _KNOWN_DRAFT.fullmatch(inner):
                continue
            case "$ref", str():
                inner = quote(inner, safe="#/$%:")
            case "pattern", str():
                inner = _pattern(inner)
            case _, dict() if keyword in _BY_NAME:
                rename = _pattern if keyword == "patternProperties" else str
                inner = {rename(name): standardised(each) for name, each in inner.items()}
            case _ if keyword not in _VALUES:
                inner = standardised(inner)
        standard[keyword] = inner
    return standard


def _pattern(pattern: str) -> str:
    return _PATTERN_PART.sub(lambda part: _STANDARD_PARTS.get(part[0], part[0]), pattern)
