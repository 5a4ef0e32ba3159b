"""The conversations in `recordings/`, which `adapter probe --record` held with real engines."""

from dataclasses import dataclass
from pathlib import Path

from tests.support import toml

RECORDINGS = Path(__file__).with_name("recordings")


@dataclass(frozen=True)
class Case:
    preset: str
    flow: str
    prompts: tuple
    texts: tuple
    """How the text of each turn starts, or its failure."""
    skip: tuple = ()
    status: int = 0


FULL = ("hello", "tool", "slow 3")
CASES = {
    "langflow-agent": Case("langflow", "agent", FULL, ("saw ", "Let me see.", "tick ")),
    "langflow-no-model": Case("langflow", "echo", ("one", "two"), ("one", "two"), ("usage", "cancel")),
    "langflow-failure": Case("langflow", "agent", ("fail",), ("scripted failure",), status=1),
    "n8n-agent": Case("n8n", "agent", FULL, ("saw ", "Let me see.", "tick ")),
    "n8n-whole": Case("n8n", "whole", FULL[:2], ("saw ", "It is 42."), ("cancel",)),
    "n8n-respond": Case("n8n", "respond", FULL[:2], ("from the node",) * 2, ("cancel",)),
    "n8n-failure": Case("n8n", "agent", ("fail",), ("scripted failure",), status=1),
    "flowise-agent": Case("flowise", "agent", FULL, ("saw ", "Let me see.", "tick ")),
    "flowise-chatflow": Case("flowise", "chatflow", FULL, ("saw ", "Let me see.", "tick "), ("usage",)),
    "flowise-whole": Case("flowise", "whole", FULL[:2], ("saw ", "It is 42."), ("usage", "cancel")),
    "flowise-approval": Case(
        "flowise", "approval", ("hi", "no"), ("\n\nRefund 5?", "not refunded"), ("usage", "cancel")
    ),
    "flowise-failure": Case("flowise", "agent", ("fail",), ("Error: ",), status=1),
}


def write_config(settings, folder):
    """A config with one agent, named `agent`."""
    config = folder / "adapter.toml"
    config.write_text(f'keys = [{{ name = "k", secret = "s" }}]\nagents.agent = {toml.inline(settings)}\n')
    return config


def probe_arguments(case, settings, folder):
    skipped = [f"--skip={check}" for check in case.skip]
    return ["probe", f"--config={write_config(settings, folder)}", "agent", *skipped]
