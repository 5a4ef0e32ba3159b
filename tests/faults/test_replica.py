"""The replica names parts of the product in strings, and a stale name would fail silently."""

import importlib
import re

from tests.faults.replica import PRELOADED, TURN_TYPES
from tests.support.processes import ROOT


def test_each_preloaded_module_exists():
    assert all(map(importlib.import_module, PRELOADED))


def test_each_type_that_the_census_counts_exists():
    source = "".join(path.read_text() for path in (ROOT / "src/adapter").rglob("*.py"))
    assert TURN_TYPES - set(re.findall(r"^class (\w+)", source, re.MULTILINE)) == set()
