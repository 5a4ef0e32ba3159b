"""Whatever an engine writes, edits and withdraws, the journal ends with its answer, or the stream fails."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.engines import AgentSettings, Break, Reasoning, Text, ToolCall, WholeText
from adapter.engines.answer.budget import MOST_EVENTS
from adapter.engines.answer.keeper import AnswerKeeper
from adapter.engines.errors import AnswerRewritten
from adapter.model.journal import Returned
from adapter.model.run_state import RunState
from adapter.turns.journal import Journal
from adapter.turns.running.recorder import Recorder
from adapter.wire.output import Output
from tests.engines.replay import HEADER

CALL = ToolCall("c", "weather")


class Keeper:
    def __init__(self, *events, streamed=True, returned=0, held_steps=(), **agent):
        self.entries = [Returned("c", "output")] * returned
        table = AgentSettings(engine="workflow", url="http://engine.test", **agent)
        recorder = Recorder(Journal(HEADER, self.entries))
        self.keeper = AnswerKeeper(table, RunState(), recorder, streamed, MOST_EVENTS, held_steps)
        for event in events:
            self.take(event)

    def take(self, event):
        {Text: self.keeper.text, WholeText: self.keeper.whole}.get(type(event), self.keeper.between)(event)

    @property
    def shown(self):
        return "".join(item.text for item in Output.of(HEADER, self.entries).items)

    def finish(self):
        self.keeper.finish()
        return self.shown


STANDS = {
    "said whole after its deltas": ([Text("a", "m"), Text("b", "m"), WholeText("m", "ab")], "ab"),
    "extended": ([Text("It is 50.", "m"), WholeText("m", "It is 50. See p. 2.")], "It is 50. See p. 2."),
    "trimmed": ([Text(" 50 \n", "m"), WholeText("m", "50")], " 50 \n"),
    "two messages at once": (
        [Text("Flights: ", "a"), Text("Hotels: ", "b"), Text("300", "a"), Text("120", "b"), WholeText("a")],
        "Flights: 300\n\nHotels: 120",
    ),
    "a retry that says the same": (
        [Text("It is ", "a"), WholeText("a", ""), Text("It", "b"), Text(" is", "b"), Text(" 50.", "b")],
        "It is 50.",
    ),
    "a fallback that goes further": (
        [Text("It is 5", "a"), Text("It is 50.", "b"), WholeText("a", ""), WholeText("b")],
        "It is 50.",
    ),
    "held and replaced": ([Text("secret", "m", tentative=True), WholeText("m", "No.")], "No."),
    "a call from another branch": ([Text("sun", "m"), CALL, Text("ny", "m"), WholeText("m")], "sunny"),
    "the whole answer": ([Text("a"), CALL, Text("b"), WholeText(None, "a\n\nbc")], "a\n\nbc"),
    "the whole answer after a break": ([Text("a"), Break(), WholeText(None, "a\n\nb")], "a\n\nb"),
    "snapshots": ([WholeText("", "a"), WholeText("", "ab"), Break(), WholeText("", "c")], "ab\n\nc"),
}
REWRITES = {
    "replaced": ([Text("secret", "m"), WholeText("m", "No.")], "No."),
    "shortened": ([Text("It is 50.", "m"), WholeText("m", "It is")], "It is"),
    "withdrawn": ([WholeText("a", "Hi."), WholeText("b", "secret"), WholeText("b", "")], "Hi."),
    "a retry that differs": ([Text("It is 6", "a"), WholeText("a", ""), Text("It is 5", "b")], "It is 5"),
    "an earlier one extended": ([WholeText("a", "a"), WholeText("b", "b"), Text("!", "a")], "a!\n\nb"),
    "the whole answer": ([Text("a"), Break(), Text("b"), WholeText(None, "No.")], "No."),
}


@pytest.mark.parametrize(("events", "answer"), STANDS.values(), ids=STANDS)
def test_a_stream_goes_on_while_its_text_stands(events, answer):
    assert Keeper(*events).finish() == answer


@pytest.mark.parametrize(("events", "answer"), REWRITES.values(), ids=REWRITES)
def test_only_a_stream_fails_when_its_text_is_rewritten(events, answer):
    assert Keeper(*events, streamed=False).finish() == answer
    assert Keeper(*events, answer="final").finish() == answer
    with pytest.raises(AnswerRewritten):
        Keeper(*events).finish()


@pytest.mark.parametrize(("mode", "shown"), [("auto", "sure"), ("live", "sure\n\nunsure"), ("final", "")])
def test_the_setting_says_what_is_held(mode, shown):
    keeper = Keeper(WholeText("a", "sure"), Text("unsure", "b", tentative=True), answer=mode)
    keeper.keeper.abandon()
    assert keeper.shown == shown


def test_withdrawn_text_goes_when_the_turn_fails_before_a_retry():
    keeper = Keeper(Text("secret", "m"), WholeText("m", ""))
    keeper.keeper.abandon()
    assert keeper.shown == ""


@pytest.mark.parametrize("size", [1, 2, 5, 100])
@pytest.mark.parametrize(
    ("said", "thought", "text"),
    [
        ("\n<think>a < b</think>\n\nHi <think>x</think>", "a < b", "Hi <think>x</think>"),
        ("<think>cut off</thi", "cut off</thi", ""),
        ("<thing>", "", "<thing>"),
        ("<thi", "", "<thi"),
    ],
)
def test_a_leading_think_block_is_reasoning(said, thought, text, size):
    deltas = [Text(said[at : at + size], "m") for at in range(0, len(said), size)]
    for events in (deltas, [*deltas, WholeText("m", said)]):
        keeper = Keeper(*events, think_tags=True)
        assert keeper.finish() == text
        assert "".join(entry.delta for entry in keeper.entries if type(entry) is Reasoning) == thought


_NAMES, _WORDS = st.sampled_from("abc"), st.text("xy ", max_size=3)
_EVENTS = st.one_of(
    st.builds(Text, _WORDS.filter(bool), _NAMES, st.booleans()),
    st.builds(WholeText, _NAMES | st.none(), _WORDS | st.none(), st.booleans()),
    st.just(CALL),
)


def _engines_answer(events):
    messages = {}
    for event in events:
        if type(event) is Text:
            messages[event.message] = messages.get(event.message, "") + event.delta
        elif type(event) is WholeText and event.text is not None:
            if event.message is None:
                messages = {object(): event.text}
            elif event.text or event.message in messages:
                messages[event.message] = event.text
    return "".join(messages.values())


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(
    st.lists(_EVENTS, max_size=10),
    st.sampled_from(["auto", "live", "final"]),
    st.booleans(),
    st.integers(0, 3),
)
def test_a_turn_that_ends_well_has_the_engines_answer(events, mode, streamed, returned):
    try:
        keeper = Keeper(*events, answer=mode, streamed=streamed, returned=returned)
        shown = keeper.finish()
    except AnswerRewritten:
        assert streamed and mode != "final"
    else:
        assert shown.replace("\n", "").replace(" ", "") == _engines_answer(events).replace(" ", "")
        assert keeper.entries.count(CALL) == events.count(CALL)


QUESTION, ANSWER = Text("lamp price?", "q", step="rewrite"), Text("It is 50.", "a", step="answer")
STEPS = {
    "ended, then withdrawn": ([QUESTION, WholeText("q"), WholeText("q", ""), ANSWER], ["rewrite"]),
    "followed, then withdrawn": ([QUESTION, ANSWER, WholeText("q", "")], ["rewrite"]),
    "withdrawn at the end": ([ANSWER, WholeText("a", "")], ["answer"]),
    "replaced": ([ANSWER, WholeText("a", "No.", step="guard")], ["answer"]),
    "the whole answer": ([QUESTION, WholeText("q"), ANSWER, WholeText(None, "No.")], ["rewrite", "answer"]),
    "of no step": ([Text("secret", "m"), WholeText("m", "No.")], [""]),
}


@pytest.mark.parametrize(("events", "steps"), STEPS.values(), ids=STEPS)
def test_holding_the_steps_that_a_failed_stream_names_lets_the_next_one_through(events, steps):
    with pytest.raises(AnswerRewritten) as raised:
        Keeper(*events).finish()
    assert raised.value.steps == steps
    assert Keeper(*events, held_steps=steps).finish() == Keeper(*events, streamed=False).finish()


def test_other_steps_stream_on_beside_a_held_one():
    events, steps = STEPS["ended, then withdrawn"]
    assert Keeper(*events[:2], WholeText(None), held_steps=steps).shown == ""
    assert Keeper(*events, held_steps=steps).shown == "It is 50."


@pytest.mark.parametrize(
    ("events", "mode"),
    [
        ([Text("It is 6", "m", step="answer"), WholeText("m", ""), ANSWER], "auto"),
        (STEPS["replaced"][0], "live"),
    ],
    ids=["a retry in mid-answer", "live"],
)
def test_no_step_is_named_for(events, mode):
    with pytest.raises(AnswerRewritten) as raised:
        Keeper(*events, answer=mode).finish()
    assert not raised.value.steps
