"""Turns on real A2A servers whose connection breaks, or whose process is killed or replaced."""

import contextlib
import sqlite3
import threading
import uuid

import pytest

from tests.engines.a2a_proxy import Proxy, ended
from tests.engines.calls import answer, approval_requests, read_until, say, seen, streamed
from tests.engines.conformance.targets.a2a import TARGETS
from tests.support.adapter import SECRET, AdapterProcess
from tests.support.processes import free_port, listening, wait_until
from tests.support.toml import inline

pytestmark = pytest.mark.engines
NEW, OLD, POLLED, BLOCKING = (each.name for each in TARGETS)


class Rig(contextlib.ExitStack):
    def start(self, target, folder):
        self._folder = folder
        self.engine = self.enter_context(target.server(free_port(), folder))
        self.proxy = self.enter_context(Proxy(self.engine.url))
        agents = {"agent": target.settings(self.proxy.url) | {"expose_errors": True}}
        config = f"keys = {inline([{'name': 'suite', 'secret': SECRET}])}\nagents = {inline(agents)}\n"
        self.adapter = self.enter_context(AdapterProcess(config, folder))
        self.client = self.enter_context(self.adapter.openai())

    def gate(self):
        return self._folder / uuid.uuid4().hex

    def begin(self, given, after=None, *, text=""):
        """A turn whose client keeps its stream open."""
        return read_until(self.enter_context(streamed(self.client, given, after)), text)

    def runs(self, gate):
        return self.engine.output().count(f"waiting for {gate}")

    def wait_at(self, gate):
        wait_until(lambda: self.runs(gate), 30, "the run to wait")

    def was_cancelled(self, gate):
        return f"cancelled at {gate}" in self.engine.output()

    def wait_for_text(self, response):
        """Waits until it is stored, and the bookmark with it."""
        with contextlib.closing(sqlite3.connect(self._folder / "adapter.db")) as store:
            query = "SELECT 1 FROM journal_chunks WHERE replace(response_id, '-', '') = ?"
            its_id = response.id.removeprefix("resp_").replace("-", "")
            wait_until(lambda: store.execute(query, [its_id]).fetchone(), 30, "a flush")

    def result(self, response):
        response = ended(self.client, response.id)
        return response.status, response.output_text


@pytest.fixture(scope="module")
def rig_of(tmp_path_factory):
    rigs = {}
    with contextlib.ExitStack() as running:

        def rig_of(name):
            if name not in rigs:
                rigs[name] = running.enter_context(Rig())
                rigs[name].start(next(t for t in TARGETS if t.name == name), tmp_path_factory.mktemp(name))
            return rigs[name]

        yield rig_of


@pytest.fixture
def rig(rig_of, name):
    rig = rig_of(name)
    rig.proxy.reset()
    yield rig
    ids = [message["messageId"] for message in rig.proxy.messages]
    assert len(ids) == len(set(ids)) and "Traceback" not in rig.adapter.output()


def on(*names):
    return pytest.mark.parametrize("name", names)


def rest_of(stream):
    events = list(stream)
    assert events[-1].type == "response.completed"
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


@pytest.mark.parametrize(("name", "cleanly"), [(NEW, False), (OLD, True)])
def test_a_quiet_task_goes_on_however_often_its_stream_is_cut(rig, cleanly):
    rig.proxy.passes, rig.proxy.ends_cleanly, rig.proxy.cuts_subscriptions = 3, cleanly, True
    stream = streamed(rig.client, f"gate {(gate := rig.gate())}")
    running = read_until(stream, "tick ")
    wait_until(lambda: len(rig.proxy.methods) > 10, 30, "the task to be asked for again and again")

    gate.touch()

    assert (rest_of(stream), rig.result(running), rig.runs(gate)) == ("tock", ("completed", "tick tock"), 1)
    assert "tasks/resubscribe" not in rig.proxy.methods
    assert seen(say(rig.client, "next", running))["history"] == [f"gate {gate}"]


@on(NEW, OLD)
def test_a_task_that_is_joined_in_full_flow_says_each_word_once(rig):
    rig.proxy.passes = 5
    streams = [streamed(rig.client, "count 300") for _ in range(5)]

    assert {rest_of(each) for each in streams} == {"".join(f"{n} " for n in range(300))}


@on(NEW)
def test_parts_that_came_as_lines_are_lines_again(rig):
    rig.proxy.passes = 3
    stream = streamed(rig.client, f"lines {(gate := rig.gate())}")
    read_until(stream, "Total: 5\n3 items ")
    wait_until(lambda: "SubscribeToTask" in rig.proxy.methods)

    gate.touch()

    assert rest_of(stream) == "tock"


@on(POLLED)
def test_bad_polls_do_not_give_up_a_task(rig):
    stream = streamed(rig.client, f"gate {(gate := rig.gate())}")
    read_until(stream, "tick ")
    rig.proxy.poll_statuses = [503, 429, 500, 502]
    wait_until(lambda: not rig.proxy.poll_statuses)

    gate.touch()

    assert (rest_of(stream), rig.runs(gate)) == ("tock", 1)


@on(POLLED)
def test_a_task_that_cannot_be_polled_is_cancelled(rig):
    running = rig.begin(f"gate {(gate := rig.gate())}", text="tick ")
    rig.wait_at(gate)

    rig.proxy.poll_statuses = [403]

    assert rig.result(running) == ("failed", "tick ")
    wait_until(lambda: rig.was_cancelled(gate))


@on(OLD)
def test_a_crash_that_leaves_its_task_working_fails_the_turn(rig):
    assert rig.result(rig.begin("crash")) == ("failed", "Starting ")


@on(NEW)
def test_an_answer_with_no_task_is_lost_with_its_connection_and_is_not_asked_for_again(rig):
    say(rig.client, "another's")
    rig.proxy.passes = 0

    assert (rig.result(rig.begin("direct")), len(rig.proxy.messages)) == (("failed", ""), 2)


@pytest.mark.parametrize(("name", "how"), [(NEW, "kill"), (NEW, "stop"), (OLD, "kill")])
def test_turns_outlive_their_process(rig, how):
    ends_meanwhile, goes_on, unwanted, approved = gates = [rig.gate() for _ in range(4)]
    first, paused = say(rig.client, "one"), say(rig.client, f"guarded {approved}")
    turns = [
        rig.begin(answer(paused, True), paused),
        rig.begin(f"gate {ends_meanwhile}", text="tick "),
        rig.begin(f"gate {goes_on}", first, text="tick "),
        rig.begin(f"gate {unwanted}", text="tick "),
    ]
    rig.wait_at(approved)
    for turn in turns[1:]:
        rig.wait_for_text(turn)

    if how == "stop":  # the second ends the drain
        rig.adapter.popen.terminate()
        wait_until(lambda: not listening(rig.adapter.port))
    getattr(rig.adapter, how)()
    ends_meanwhile.touch()
    rig.adapter.start()

    assert rig.result(turns[1]) == ("completed", "tick tock")
    assert rig.client.responses.cancel(turns[3].id).status == "cancelled"
    wait_until(lambda: rig.was_cancelled(unwanted))
    goes_on.touch()
    approved.touch()
    assert rig.result(turns[2]) == ("completed", "tick tock")
    assert rig.result(turns[0]) == ("completed", 'resumed with "yes"')
    assert [rig.runs(gate) for gate in gates] == [1] * 4
    assert seen(say(rig.client, "next", turns[2]))["history"] == ["one", f"gate {goes_on}"]
    assert seen(say(rig.client, "next", turns[1]))["history"] == [f"gate {ends_meanwhile}"]


@on(NEW, POLLED)
def test_turns_whose_tasks_were_never_named_are_found_after_a_kill(rig):
    new, later, approved, unwanted = gates = [rig.gate() for _ in range(4)]
    first, paused = say(rig.client, "one"), say(rig.client, f"guarded {approved}")
    with held_cuts(rig.proxy) as cuts:
        turns = [
            rig.begin(f"gate {new}"),
            rig.begin(f"gate {later}", first),
            rig.begin(answer(paused, True), paused),
            rig.begin(f"gate {unwanted}"),
            rig.begin("pause"),
        ]
        for gate in gates:
            rig.wait_at(gate)
        wait_until(lambda: len(cuts) >= 4 and len(rig.proxy.messages) == 7)
        rig.adapter.kill()
    rig.adapter.start()

    rig.client.responses.cancel(turns[3].id)
    for gate in gates[:3]:
        gate.touch()

    texts = ["tick tock", "tick tock", 'resumed with "yes"']
    assert [rig.result(turn) for turn in turns[:3]] == [("completed", text) for text in texts]
    wait_until(lambda: rig.was_cancelled(unwanted))
    assert [rig.runs(gate) for gate in gates] == [1] * 4
    asked = ended(rig.client, turns[4].id)
    assert say(rig.client, answer(asked, True), asked).output_text == 'resumed with "yes"'
    remembered = seen(say(rig.client, "next", turns[0]))
    assert str(new) in f"{remembered.get('history')} {remembered['prompt']}"


@on(NEW)
def test_messages_that_never_arrived_are_not_sent_again_and_take_no_other_task(rig):
    first, paused = say(rig.client, "one"), say(rig.client, "pause")
    rig.proxy.loses_messages = True
    with held_cuts(rig.proxy) as cuts:
        turns = [rig.begin("new"), rig.begin("later", first), rig.begin(answer(paused, True), paused)]
        wait_until(lambda: len(cuts) == 3)
        rig.adapter.kill()
    rig.adapter.start()

    assert [rig.result(turn) for turn in turns] == [("failed", "")] * 3
    assert not approval_requests(ended(rig.client, turns[2].id))
    assert len(rig.proxy.messages) == 2


@on(BLOCKING)
def test_an_approval_is_joined_where_no_list_of_tasks_exists(rig):
    paused = say(rig.client, f"guarded {(gate := rig.gate())}")
    running = rig.begin(answer(paused, True), paused)
    rig.wait_at(gate)

    rig.adapter.kill()
    rig.adapter.start()
    gate.touch()

    assert (rig.result(running), rig.runs(gate)) == (("completed", 'resumed with "yes"'), 1)


@contextlib.contextmanager
def held_cuts(proxy):
    """No event passes, and the adapter is not told. Gives a list that grows with each such message."""
    cuts, over = [], threading.Event()
    proxy.passes, proxy.before_cut = 0, lambda: (cuts.append(None), over.wait(60))
    try:
        yield cuts
    finally:
        proxy.passes, proxy.loses_messages = None, False
        over.set()
