"""Finds the blocks of the manual that tests take, by reading the tests: no one run collects every suite.

A call of `blocks`, `snippets` or `snippet` counts if its arguments are written out, its whole result is used,
and a test or a conformance target in its folder leads to it, be it through fixtures, helpers or constants.
"""

import ast
import functools
from collections import defaultdict

from tests.support import manual
from tests.support.processes import ROOT


@functools.cache
def untaken():
    files = (ROOT / "tests").rglob("*.py")
    takers = (path for path in files if "from tests.support.manual import" in path.read_text())
    taken = set()
    for folder in {path.parent for path in takers}:
        taken |= taken_by(path.read_text() for path in folder.glob("*.py"))
    return [block for page in manual.PAGES for block in manual.blocks(page) if block not in taken]


def taken_by(sources):
    taken = set()
    for statement in _reached_from_tests([each for source in sources for each in ast.parse(source).body]):
        for parent in ast.walk(statement):
            if not isinstance(parent, ast.Expr | ast.Assert | ast.Subscript):
                for call in filter(_takes_blocks, ast.iter_child_nodes(parent)):
                    taken.update(manual.blocks(*(argument.value for argument in call.args)))
    return taken


def _takes_blocks(node):
    match node:
        case ast.Call(ast.Name("blocks" | "snippets" | "snippet"), [_, _, *_] as arguments, []):
            return all(isinstance(argument, ast.Constant) for argument in arguments)
    return False


def _reached_from_tests(statements):
    defining = defaultdict(list)
    for statement in statements:
        for name in _defined(statement):
            defining[name].append(statement)
    waiting = [name for name in defining if name.startswith("test_") or name == "TARGETS"]
    while waiting:
        for statement in defining.pop(waiting.pop(), ()):
            yield statement
            waiting += _named(statement)


def _defined(statement):
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign(targets):
            return [name for target in targets for name in _named(target)]
    return []


def _named(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Name(name) | ast.Attribute(_, name) | ast.arg(name):  # an argument names a fixture
                yield name
