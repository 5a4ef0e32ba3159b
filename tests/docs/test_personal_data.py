"""The commands of docs/personal-data.md, pasted in their order."""

import zipfile

from tests.support.adapter import AdapterProcess
from tests.support.engine import DONE, text
from tests.support.manual import prose, snippets
from tests.support.serving import config_text
from tests.support.shell import paste
from tests.support.shop import Shop


def test_a_person_is_exported_erased_and_struck_off(engine, tmp_path):
    export, erase, forget, repeat = snippets("docs/personal-data.md", "sh")
    config = config_text("sqlite:///adapter.db", engine).replace("agents.a", "agents.support")
    (tmp_path / "adapter.toml").write_text(config)
    engine.names_sessions = False
    with AdapterProcess(config, tmp_path) as adapter:
        for session in ("s-17", "s-18"):
            engine.script({"type": "session", "id": session}, text("Hello"), DONE)
            Shop(adapter.http(), "customer-4821").say(model="support")

        assert (
            paste(export, tmp_path) == "Exported 2 threads, 2 responses and 0 files to customer-4821.zip.\n"
        )
        with zipfile.ZipFile(tmp_path / "customer-4821.zip") as archive:
            assert [
                name for name in archive.namelist() if f"`{name}`" not in prose("docs/personal-data.md")
            ] == []
        assert "session s-17" in paste(erase, tmp_path, status=3)
        assert paste(forget, tmp_path) == "Forgot 2 engine sessions of the agent support.\n"
        assert paste(erase, tmp_path) == "Erased 0 threads and 0 files.\n"
        assert "The log names 1 users" in paste(repeat, tmp_path)
