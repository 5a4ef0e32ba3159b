"""The commands and files of docs/deployment.md, as they are written."""

import pytest

from adapter import cli
from tests.support.manual import snippets
from tests.support.processes import ROOT, wait_until
from tests.support.serving import HeldTurn, ask
from tests.support.shell import paste

pytestmark = pytest.mark.postgres
SQLITE_BACKUP, DUMP, RESTORE = snippets("docs/deployment.md", "sh", "Backup")


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_backup_of_a_served_store_can_be_served(serve, engine, postgres, tmp_path, store):
    url = postgres.new_database() if store == "postgres" else "sqlite:///adapter.db"
    http = serve(store={"url": url}).http()
    ended, running = ask(http, "lamp").json(), HeldTurn(http, engine)
    if store == "postgres":
        paste(DUMP, tmp_path, STORE_URL=url)
        paste(RESTORE, tmp_path, STORE_URL=(restored := postgres.new_database()))
    else:
        paste(SQLITE_BACKUP, tmp_path)
        restored = "sqlite:///backup.db"
    assert running.finish()["status"] == "completed"

    http = serve(store={"url": restored}).http()
    assert http.get(f"/responses/{ended['id']}").json() == ended
    assert ask(http, "lamp", previous_response_id=ended["id"]).status_code == 200
    assert len(http.get("/search?q=lamp").json()["data"]) == 4
    wait_until(lambda: http.get(running.path).json()["status"] == "failed", 30)


def test_the_compose_files_config_loads(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "a-secret")
    monkeypatch.setenv("ENGINE_URL", "http://engine.example:9000/run")
    assert cli.main(["check", "--config", str(ROOT / "deploy/adapter.toml")]) == 0
