import subprocess
import sys

import pytest

from tests.support.processes import ROOT


@pytest.mark.postgres
@pytest.mark.timeout(600)
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_short_fault_run_breaks_no_promise(store):
    command = [sys.executable, "-m", "tests.faults", "--store", store, "--kills", "5", "--seed", "1"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "kill 5" in result.stdout


@pytest.mark.postgres
@pytest.mark.timeout(900)
def test_a_short_run_of_deploys_and_kills_loses_no_turn():
    command = [sys.executable, "-m", "tests.faults", "--takeovers", "--kills", "3", "--deploys", "2"]
    result = subprocess.run([*command, "--seed", "1"], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for engine in ("langgraph", "a2a"):
        assert f"{engine} after a handover" in result.stdout and f"{engine} after a crash" in result.stdout
