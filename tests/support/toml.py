"""Settings that a test has built, as an inline TOML value."""

import json


def inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(name)} = {inline(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)
