"""The benchmark and the fault run are long, so their commands run only until the options are read."""

import argparse
import runpy
import shlex

import pytest

from tests.support.manual import snippets
from tests.support.processes import ROOT
from tests.support.shell import paste

COMMANDS = "".join(snippets("docs/durability.md", "sh") + snippets("docs/performance.md", "sh"))


class Accepted(Exception):
    pass


@pytest.mark.parametrize("command", COMMANDS.splitlines(), ids=lambda line: line.partition("#")[0].strip())
def test_the_options_are_accepted(command, monkeypatch):
    dry = "--dry-run --silent --no-print-directory --assume-old=.venv/.ready"
    python, flag, module, *options = shlex.split(paste(command.replace("make", f"make {dry}", 1), ROOT))
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        raise Accepted(parse(parser, options))

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    assert (python, flag) == (".venv/bin/python", "-m")
    with pytest.raises(Accepted):
        runpy.run_module(module, run_name="__main__")
