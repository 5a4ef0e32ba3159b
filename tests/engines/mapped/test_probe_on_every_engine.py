"""`adapter probe` against the real server of each engine, and then on its recording alone."""

import pytest

from adapter.cli import main
from tests.engines.conformance.target import discover
from tests.engines.mapped.recorded import write_config

pytestmark = pytest.mark.engines


@pytest.mark.parametrize("target", discover(), ids=lambda target: target.name)
def test_nothing_is_missed_that_the_engine_can_do(target, stack, tmp_path, capsys):
    skipped = [f"--skip={check}" for check in ("usage", "cancel") if check not in target.can]
    command = [
        "probe",
        f"--config={write_config(target.settings(stack.tap.url), tmp_path)}",
        "agent",
        *skipped,
    ]
    prompts = [f"--prompt={prompt}" for prompt in ("hello", "again", target.prompt("slow"))]
    prompts += [f"--pause={target.prompt('pause')}"] if "approvals" in target.can else []

    assert main([*command, *prompts, f"--record={tmp_path}/recording.json"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "ok memory" in printed
    if "approvals" in target.can:
        assert "was refused, and the turn went on" in printed
    runs = stack.tap.runs
    assert main([*command, f"--replay={tmp_path}/recording.json"]) == 0
    assert stack.tap.runs == runs


@pytest.mark.parametrize("target", [each for each in discover() if each.name == "ag-ui"], ids=["ag-ui"])
def test_a_server_that_is_wrongly_trusted_to_remember_is_told_to_replay(target, stack, tmp_path, capsys):
    config = write_config(target.settings(stack.tap.url) | {"replay": False}, tmp_path)
    assert main(["probe", f"--config={config}", "agent", "--skip=cancel"]) == 1
    assert "Set `replay = true`" in " ".join(capsys.readouterr().out.split())
