"""The table in docs/engines.md says what the targets declare, and the conformance suite tests that."""

from tests.engines.conformance.target import discover
from tests.engines.replay import URL, Connector
from tests.support.processes import ROOT

LOST_SESSION = {"reports loss": "reseeded", "silent loss": "**not noticed**", "none": "no session"}


def cells(target):
    def can(capability, otherwise="no"):
        return "yes" if capability in target.can else otherwise

    engine = Connector(**target.settings(URL)).agent.engine
    takes_schema, has_history = engine.abilities.format, "history" in target.can
    return {
        "Engine": target.row,
        "Lost session": LOST_SESSION[target.sessions],
        "Fork": ("copied" if has_history else "state copied") if engine.abilities.forks else "history",
        "Joined again": "yes" if engine.can_rejoin else "no",
        "Deletes sessions": target.deletes if target.remembers else "no",
        "Instructions": can("instructions", "prompt"),
        "History": can("history", "prompt"),
        "Earlier calls": can("tools", "the caller's") if has_history else "prompt",
        "Vars": can("vars", "ignored"),
        "Extra fields": can("extra_fields", "ignored"),
        "Files": can("files", "refused"),
        "End user": can("user"),
        "Tools": can("tools"),
        "Reasoning": can("reasoning"),
        "Approvals": can("approvals"),
        "Usage": can("usage"),
        "Cancel": can("cancel"),
        "Caller's tools": can("client_tools"),
        "Schema": "from text" if "format" not in target.can else "yes" if takes_schema else "own result",
        "Citations": can("citations"),
        "Made files": can("made_files"),
        "Progress": can("progress"),
    }


def table():
    rows = [cells(target) for target in discover() if target.row]
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(dict.fromkeys(f"| {' | '.join(line)} |" for line in lines))


def test_the_table_of_engines_is_true():
    assert f"\n\n{table()}\n\n" in (ROOT / "docs/engines.md").read_text(), f"the table should be:\n{table()}"


def test_a_test_that_stands_for_a_script_exists():
    for proof in {proof for target in discover() for proof in target.proven_by.values()}:
        file, _, name = proof.partition("::")
        assert f"def {name}(" in (ROOT / "tests/engines" / file).read_text(), proof
