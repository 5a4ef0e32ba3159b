"""What users do in Open WebUI, and what the engine must get: in a browser, and from a recording."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.support.engine import DONE, failure, pause, text, tool
from tests.support.processes import wait_until

NEW, SAME = (None, []), ("s1", [])
APIS = ("chat_completions", "responses")


@dataclass(frozen=True)
class Scenario:
    play: Callable
    tasks: bool
    """Open WebUI's tasks are switched on."""
    rule: bool
    """The adapter has the documented rule against them."""
    agent: dict
    """More settings of the agent."""


SCENARIOS = {}


def scenario(*, tasks=False, rule=True, **agent):
    return lambda play: SCENARIOS.setdefault(play.__name__, Scenario(play, tasks, rule, agent))


def answer(engine, *answers):
    for words in answers:
        engine.script(text(words), DONE)


@scenario(show=["reasoning", "tools"])
def three_messages(ui, engine):
    user = ui.new_user()
    thought = {"type": "reasoning", "delta": "Let me look."}
    engine.script(thought, text("Looking.\n"), *tool(), text("\nIt is **sunny** & <b>warm</b>. "), DONE)
    user.say("one")
    user.sees("It is")
    for words in ("two", "three"):
        user.say(words)
        user.sees(f"re: {words}")
    assert (engine.runs, engine.tasks) == ([NEW, SAME, SAME], [])


@scenario()
def regenerate(ui, engine):
    user = ui.new_user()
    answer(engine, "Alpha", "Beta", "Gamma", "Delta", "Epsilon", "Zeta", "Eta")
    user.say("one")
    user.say("two")
    user.regenerate()
    user.say("three")
    user.switch_branch("Gamma", "Previous")
    user.say("four")
    user.regenerate("More Concise")
    user.say("five")
    user.sees("Eta")
    assert engine.runs == [NEW, SAME, (None, ["one", "Alpha"]), ("s2", []), SAME, SAME, SAME]


@scenario()
def edit(ui, engine):
    user = ui.new_user()
    user.say("one")
    user.say("two")
    user.edit("two", "2")
    user.switch_branch("2", "Previous")
    user.say("three")
    user.switch_branch("two", "Next")
    user.say("3")
    user.edit("one", "1")
    user.say("again")
    assert engine.runs == [NEW, SAME, (None, ["one", "re: one"]), SAME, ("s2", []), NEW, ("s3", [])]


@scenario()
def document(ui, engine):
    user = ui.new_user()
    answer(engine, "Thirty days", "Yes", "Goodbye")
    user.attach("terms.txt", "Lamps can be returned for thirty days.")
    for words in ("How long?", "Lamps too?", "Thanks"):
        user.say(words)
        assert "returned for thirty days" in engine.last["input"]["user_prompt"]
    user.sees("Goodbye")
    assert (engine.runs, engine.tasks) == ([NEW, SAME, SAME], [])


@scenario()
def failures(ui, engine):
    user = ui.new_user()
    engine.script(failure())
    user.say("one")
    user.sees("engine failed")
    user.regenerate()
    engine.script(text("Half"), failure())
    user.say("two")
    user.sees("engine failed")
    user.regenerate()
    for seen in ("", "Half"):
        engine.script(text(seen), failure())
        user.say("three")
        user.say("four")
        user.sees("re: four")
    assert engine.runs == [NEW] + [SAME] * 7


@scenario()
def stop(ui, engine):
    user = ui.new_user()
    for words in ("one", "two"):
        hold = engine.hold(f"So far with {words}")
        user.say(words, ends=False)
        user.sees(f"So far with {words}")
        user.stop()
        wait_until(lambda hold=hold: hold.abandoned, what="the engine's run to be dropped")
        wait_until(lambda: not list(ui.adapter.services.runs), what="the turn to end")
    user.say("three")
    user.say("four")
    assert engine.runs == [NEW, SAME, SAME, SAME]


@scenario()
def continue_answer(ui, engine):
    user = ui.new_user("admin")  # the documented settings hide the button from others
    user.say("one")
    user.say("two")
    user.continue_answer()
    user.sees("cannot go on with an answer")
    user.say("three")
    assert engine.runs == [NEW, SAME, SAME]


@scenario(tasks=True, rule=False)
def tasks_left_on(ui, engine):
    user = ui.new_user()
    engine.script(pause(question="Refund 5?"), DONE)
    user.attach("order.txt", "Order 7 is a brass lamp.")
    user.say("Refund order 7")
    user.sees("Refund 5?")
    user.hesitate("ye")
    answer(engine, "Refunded")
    user.say("yes")
    assert engine.last["resume"]["id"] == "p1"
    user.say("Thanks")
    assert engine.runs == [NEW, SAME, SAME]
    assert len(engine.tasks) >= 9
    assert all(not task["input"]["session_id"] and not task["history"] for task in engine.tasks)


@scenario(tasks=True, rule=False)
def tasks_that_fail(ui, engine):
    user = ui.new_user()
    engine.tasks_fail = True
    engine.script(failure())
    user.attach("order.txt", "Order 7 is a brass lamp.")
    user.say("What is it?")
    user.say("Hello?")
    user.sees("re: ")
    assert engine.runs == [NEW, SAME]
    assert engine.tasks and all(not task["input"]["session_id"] for task in engine.tasks)


@scenario(tasks=True)
def tasks_refused(ui, engine):
    user = ui.new_user()
    answer(engine, "A lamp", "Goodbye")
    user.attach("order.txt", "Order 7 is a brass lamp.")
    user.say("What is it?")
    user.hesitate("Th")
    user.say("Thanks")
    user.sees("Goodbye")
    assert (engine.runs, engine.tasks) == ([NEW, SAME], [])


@scenario()
def two_users_approve(ui, engine):
    users = {"p1": ui.new_user(), "p2": ui.new_user()}
    for name, user in users.items():
        engine.script(pause(name, question="Refund 5?"), DONE)
        user.say("Refund order 7")
        user.sees("Refund 5?")
    for name, user in users.items():
        user.say("yes")
        assert engine.last["resume"] == {"id": name, "approve": True, "text": "yes"}
    assert engine.runs == [NEW, NEW, SAME, ("s2", [])]


@scenario()
def temporary_chats(ui, engine):
    user = ui.new_user()
    for _ in range(2):
        user.new_chat(temporary=True)
        user.say("one")
        user.say("two")
        user.sees("re: two")
    assert engine.runs == [NEW, SAME, NEW, ("s2", [])]


@scenario(client_tools=True)
def own_tools(ui, engine):
    user = ui.new_user()
    call = {"type": "function_call", "id": "f1", "name": "get_current_timestamp", "arguments": {}}
    engine.script(text("Let me see."), call, DONE)
    answer(engine, "Noon")
    user.say("What time is it?")
    user.sees("Noon")
    assert "current_timestamp" in engine.last["tool_results"][0]["output"]
    user.say("two")
    user.say("three")
    assert engine.runs == [NEW, SAME, SAME, SAME]
