"""Holds a case's conversation through a proxy that cuts the stream of every message."""

import contextlib
import threading
from dataclasses import dataclass

import pytest

from tests.engines.a2a_proxy import Proxy, ended
from tests.engines.calls import streamed
from tests.oracle.a2a_conversations import KEPT, asked
from tests.oracle.compare import WAYS, compare
from tests.oracle.conversations import LEFT, WHERE
from tests.oracle.script import say
from tests.support.adapter import SECRET, AdapterProcess
from tests.support.toml import inline


@dataclass(frozen=True)
class Cutting:
    passes: int
    hears_out: bool
    way: str = "streamed"


SHOWN = {"show": ["tools"]}
CUTTINGS = {
    "at once": Cutting(1, hears_out=False),
    "live": Cutting(1, hears_out=False, way="live"),
    "amid": Cutting(5, hears_out=True),
    "plain": Cutting(5, hears_out=True, way="plain"),
    "unheard": Cutting(0, hears_out=True),
}


def each_cutting(cases, cuttings):
    """Parametrises by `case` and `cutting`, from the names of each case's cuttings."""
    by_name = {case.name: case for case in cases}
    runs = [
        pytest.param(by_name[name], CUTTINGS[each], id=f"{name}-{each}")
        for name, names in cuttings.items()
        for each in names
    ]
    return pytest.mark.parametrize(("case", "cutting"), runs)


class CutStack(contextlib.ExitStack):
    """A family's stack, with an adapter of its own behind the proxy."""

    def __init__(self, stack, family, cases, folder):
        super().__init__()
        self.model, self.outcomes = stack.model, stack.outcomes
        self.proxy = self.enter_context(Proxy(stack.url))
        agents = {case.name: family.address(self.proxy.url, case.name) | case.keys | SHOWN for case in cases}
        config = f"keys = {inline([{'name': 'shop', 'secret': SECRET}])}\nagents = {inline(agents)}\n"
        self.adapter = self.enter_context(AdapterProcess(config, folder))
        self._client = self.enter_context(self.adapter.openai())

    def client(self, settings):
        return self._client

    def compare(self, case, cutting):
        """The model's script shows that each turn has run once."""
        self.proxy.reset()
        self.proxy.passes, self.proxy.hears_out = cutting.passes, cutting.hears_out
        compare(self, case, WAYS[cutting.way])
        ids = [message["messageId"] for message in self.proxy.messages]
        assert len(ids) == len(set(ids))

    def killed(self, name, given, after=None, *, passes):
        """A turn whose process is killed at the first cut. Its task has stopped by then, unheard."""
        self.proxy.reset()
        self.proxy.passes, self.proxy.hears_out = passes, True
        has_id, is_dead = threading.Event(), threading.Event()

        def kill():
            has_id.wait(60)
            self.adapter.kill()
            is_dead.set()

        self.proxy.before_cut = kill
        with streamed(self._client, given, after, model=name) as stream:
            its_id = next(stream).response.id
            has_id.set()
            assert is_dead.wait(60)
        self.proxy.passes = None
        self.adapter.start()
        return ended(self._client, its_id)

    def refuse_with_words(self, name, passes):
        """A turn of two messages: the refusal, and then the words."""
        self.proxy.reset()
        replies = [*asked("7").models["main"], say(KEPT), say(LEFT, WHERE)]
        script = self.model.play({"main": replies}, lacks=["refunded order"])
        paused = self._client.responses.create(model=name, input="Refund it.")

        last = self.killed(name, WHERE, paused, passes=list(passes))

        assert (last.status, last.output_text) == ("completed", f"{KEPT}\n\n{LEFT}")
        assert len(self.proxy.messages) == 2
        script.check()
