"""No pattern takes more than linear time. One that did would need hours here, so the time-out fails it."""

import importlib
import pkgutil
import re

import pytest

import adapter

LENGTH = 400_000
# Each opens something that a pattern looks for, and then never closes it.
OPENINGS = ["", "<", "</", "<user", "<think>", '"secret"', '"secret":"', '"url"', "data:", ";", "http://"]
FILLINGS = [" ", "a", ".", "\\", "\n"]
REPEATED = ["< ", "<think>", '"password": ', '\\"secret\\":\\"', ";filename*=utf-8''", ", ", "a.", "0-"]
TEXTS = [start + fill * LENGTH for start in OPENINGS for fill in FILLINGS] + [
    piece * (LENGTH // len(piece)) for piece in REPEATED
]
# These are only ever tried at one place in a text.
ANCHORED = {"_DATA_URL", "_URL", "_MEDIA_TYPE", "_PAGE", "_DOMAIN"}
# These read nothing but the operator's own config.
OF_THE_CONFIG = ("adapter.config", "adapter.expressions")


def patterns():
    modules = (found.name for found in pkgutil.walk_packages(adapter.__path__, "adapter."))
    return {
        f"{module}.{name}": value
        for module in modules
        if not module.startswith((*OF_THE_CONFIG, "adapter.__main__"))
        for name, value in vars(importlib.import_module(module)).items()
        if isinstance(value, re.Pattern)
    }


def own_name(dotted):
    return dotted.rpartition(".")[2]


PATTERNS = patterns()


def test_the_patterns_are_found():
    assert {"_OUR_TAGS", "_WORD", "_SECRET_FIELD", "_FILE_FIELD"} <= set(map(own_name, PATTERNS))


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_gets_through_text_that_is_made_to_stall_it(name):
    pattern = PATTERNS[name]
    for text in TEXTS:
        text = text.encode() if isinstance(pattern.pattern, bytes) else text
        (pattern.match if own_name(name) in ANCHORED else pattern.search)(text)


def test_a_prompt_of_a_bracket_and_spaces_is_answered(serve, engine):
    prompt = "<" + " " * 2_000_000 + "."
    serve(agent={"instructions_via": "prompt"}).openai().responses.create(model="a", input=prompt)
    assert engine.last["input"]["user_prompt"] == prompt
