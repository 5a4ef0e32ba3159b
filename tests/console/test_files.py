"""The console's own files."""

import re
import subprocess
import zipfile

import pytest

from adapter.console.assets import STATIC
from tests.support.processes import ROOT, UV

FILES = {path for path in STATIC.rglob("*") if path.is_file()}


def test_the_page_leads_to_every_file_and_to_nothing_else():
    reached, pending = set(), [STATIC / "index.html"]
    while pending:
        reached.add(path := pending.pop())
        source = path.read_text()
        named = [STATIC / name for name in re.findall(r'"/console/static/([^"]+)"', source)]
        named += [(path.parent / name).resolve() for name in re.findall(r' from "([^"]+)";', source)]
        pending += set(named) - reached
    assert reached == FILES


@pytest.mark.install
def test_the_wheel_holds_them(tmp_path):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {f"adapter/console/static/{path.relative_to(STATIC)}" for path in FILES} <= set(
            wheel.namelist()
        )
