"""The settings in docs/chat-uis.md, which the tests take from there."""

import re
import shlex
import tomllib

from tests.support.adapter import SECRET
from tests.support.processes import ROOT

ADDRESS = "http://127.0.0.1:8080"


def block(section, language):
    """The section's first block of code in that language, with the tests' secret."""
    text = (ROOT / "docs/chat-uis.md").read_text().partition(f"\n## {section}\n")[2]
    code = re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]
    return re.sub(r"\$\{?\w+_KEY\}?", SECRET, code)


def adapter_tables(section, engine, store_url):
    tables = tomllib.loads(block(section, "toml"))
    tables["agents"]["support"]["url"] = f"{engine.url}/run"
    return tables | {"store": {"url": store_url}}


def open_webui_environment(adapter_url):
    words = shlex.split(block("Open WebUI", "sh").replace(ADDRESS, adapter_url), comments=True)
    return dict(word.split("=", 1) for word in words if word != "export")
