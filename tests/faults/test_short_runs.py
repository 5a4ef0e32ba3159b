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
