"""docs/mapping-guide.md from its first command to its last. tests/probe has what each verdict means."""

import re

import openai

from tests.support.manual import snippet, snippets
from tests.support.processes import Process, free_port
from tests.support.shell import as_checkout, paste, paste_server


def words(text):
    """Without the layout, and without what differs from run to run."""
    return " ".join(re.sub(r"r-[0-9a-f]{4}|(?<=127.0.0.1:)\d+|─", "", text).split())


def test_the_guide_can_be_followed(tmp_path):
    (start, first_probe, pausing_probe, keep_and_serve) = snippets("docs/mapping-guide.md", "sh")
    config, first_mapping, whole_mapping, approval = snippets("docs/mapping-guide.md", "toml")
    checklist, confirm, verdict = snippets("docs/mapping-guide.md", "text")
    curl, _, events = snippet("docs/mapping-guide.md", "console").removeprefix("$ ").partition("\n")
    port, folder, mapping = free_port(), as_checkout(tmp_path), tmp_path / "support.toml"
    start, curl, config = (text.replace("9000", str(port)) for text in (start, curl, config))
    env = {"ADAPTER_KEY": "change-me", "COLUMNS": "110"}

    with Process(["bash", "-ec", start], port, folder / "engine.log", cwd=folder):
        assert words(paste(curl, folder)) == words(events)

        (folder / "adapter.toml").write_text(config)
        mapping.write_text(first_mapping)
        printed = words(paste(first_probe, folder, status=1, COLUMNS="110"))
        for part in checklist.split("…"):
            assert words(part) in printed

        assert confirm in paste(curl.replace("Hello", "Refund it"), folder)
        mapping.write_text(whole_mapping + approval)
        assert words(verdict) in words(paste(pausing_probe, folder, **env))

        with paste_server(keep_and_serve, folder, **env) as adapter:
            client = openai.OpenAI(base_url=f"{adapter.url}/v1", api_key="change-me")
            assert client.responses.create(model="support", input="Hello").output_text == "Hello, Ada."
