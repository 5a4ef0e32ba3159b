"""The table in docs/engines.md says what the targets declare, and the conformance suite tests that."""

from tests.engines.conformance.target import discover
from tests.support.processes import ROOT

LOST_SESSION = {"reports loss": "reseeded", "silent loss": "**not noticed**", "none": "no session"}


def cells(target):
    def can(capability, otherwise="no"):
        return "yes" if capability in target.can else otherwise

    return {
        "Engine": target.row,
        "Lost session": LOST_SESSION[target.sessions],
        "Deletes sessions": target.deletes if target.remembers else "no",
        "Instructions": can("instructions", "prompt"),
        "History": can("history", "prompt"),
        "Vars": can("vars", "ignored"),
        "Extra fields": can("extra_fields", "ignored"),
        "Files": can("files", "refused"),
        "End user": can("user"),
        "Tools": can("tools"),
        "Reasoning": can("reasoning"),
        "Approvals": can("approvals"),
        "Usage": can("usage"),
        "Cancel": can("cancel"),
    }


def test_the_table_of_engines_is_true():
    rows = [cells(target) for target in discover() if target.row]
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    table = "\n".join(dict.fromkeys(f"| {' | '.join(line)} |" for line in lines))

    assert f"\n\n{table}\n\n" in (ROOT / "docs/engines.md").read_text(), f"the table should be:\n{table}"
