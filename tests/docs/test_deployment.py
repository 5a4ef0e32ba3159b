"""The commands of docs/deployment.md. Those of its backups are in tests/replicas/test_backup.py."""

import json
import re
import shlex

import pytest

from tests.support.adapter import Clients
from tests.support.manual import snippet, snippets
from tests.support.processes import ROOT, wait_until
from tests.support.serving import ask, config_text
from tests.support.shell import paste, paste_server

IMAGE, COMPOSE = snippets("docs/deployment.md", "sh", "The image")
# No container engine is at hand, so `docker` only says what it was given.
DOCKER = 'docker() { echo "$@"; }\n'


def test_the_docker_commands_agree_with_the_dockerfile():
    build, run = map(shlex.split, paste(DOCKER + IMAGE, ROOT).splitlines())
    last = dict(re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
    command = json.loads(last["CMD"])

    def inside(flag):
        return [run[at + 1].removesuffix(":ro").split(":")[-1] for at, word in enumerate(run) if word == flag]

    assert build == ["build", "-t", run[-1], "."]
    assert inside("-p") == [last["EXPOSE"]] == [command[command.index("--port") + 1]]
    assert inside("-v") == [command[command.index("--config") + 1], last["VOLUME"]]


def test_the_compose_commands_set_all_that_the_file_asks_for():
    up, *environment = paste(f"{DOCKER}{COMPOSE}env", ROOT).splitlines()
    asked = set(re.findall(r"\$\{(\w+):\?", (ROOT / re.search(r"-f (\S+)", up)[1]).read_text()))
    assert asked and asked <= {line.partition("=")[0] for line in environment}


@pytest.mark.postgres
def test_a_store_is_copied_and_served_by_workers(serve, engine, postgres, tmp_path):
    old, url = serve(store={"url": "sqlite:///adapter.db"}), postgres.new_database()
    first = ask(old.http()).json()
    old.stop()

    copy = snippet("docs/deployment.md", "sh", "From SQLite to PostgreSQL")
    paste(copy.replace("postgresql://adapter@db.example/adapter", shlex.quote(url)), tmp_path)
    (tmp_path / "adapter.toml").write_text(config_text(url, engine))

    with paste_server(snippet("docs/deployment.md", "sh", "Workers"), tmp_path) as parent:
        wait_until(lambda: parent.output().count('"listening"') == 4, 100)
        assert ask(Clients.http(parent), previous_response_id=first["id"]).status_code == 200
    assert engine.session == "s1"
