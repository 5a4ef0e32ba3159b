"""What a caller gets from a Chat Completions or Responses server: its final result, whole and once."""

import itertools

import httpx
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.engines import Done, Reasoning, ToolCall
from adapter.engines.errors import AnswerRewritten
from tests.engines.replay import URL, only, recorded, sent, sse
from tests.engines.test_openai_style import (
    CHAT,
    RESPONSES,
    SEARCH,
    Server,
    chunk,
    completed,
    delta,
    done,
    event,
    marked,
    message,
)


def ask(client, **options):
    return client.responses.create(model="a", input="Hi", **options)


def thoughts(response):
    items = (item for item in response.output if item.type == "reasoning")
    return "".join(part.text for item in items for part in item.summary or item.content)


def whole(text, finish_reason="stop"):
    return {"choices": [{"message": {"content": text}, "finish_reason": finish_reason}]}


def words(*pieces):
    return [chunk(content=piece) for piece in pieces]


def added(**item):
    return event("output_item.added", item={"type": "message", **item})


SAME_OR_MORE = {
    "an unknown finish reason": (CHAT, [*words("Hello."), chunk("end")], "Hello."),
    "a pair of surrogates in two chunks": (CHAT, [*words("a\ud83d", "\ude00"), chunk("stop")], "a😀"),
    "all again in the last delta": (CHAT, [*words("Hel", "lo."), chunk("stop", content="Hello.")], "Hello."),
    "a short word said twice": (CHAT, [*words("h", "a"), chunk("stop", content="ha")], "haha"),
    "a longer message at the end": (CHAT, [*words("It is"), whole("It is 5.")], "It is 5."),
    "an image that is kept elsewhere": (
        CHAT,
        [*words("Here:"), chunk("stop", images=[{"image_url": {"url": f"{URL}/a.png"}}])],
        "Here:\n\n[The agent made a file, not shown: image]",
    ),
    "a lost last delta": (RESPONSES, [delta("H"), completed(message("Hi"))], "Hi"),
    "trimmed at the end": (RESPONSES, [delta(" Hi"), completed(message("Hi"))], " Hi"),
    "a ping": (RESPONSES, [("ping", "ping"), delta("Hi"), completed(message("Hi"))], "Hi"),
    "all again as a delta": (RESPONSES, [*map(delta, ["Hel", "lo.", "Hello."]), completed()], "Hello."),
    "a token said twice": (RESPONSES, [delta("ha"), delta("ha"), completed()], "haha"),
    "an item sent twice": (RESPONSES, [*[done(message("Hello."))] * 2, completed()], "Hello."),
    "deltas after their item": (
        RESPONSES,
        [done(message("Hello.")), delta("Hel"), delta("lo."), completed()],
        "Hello.",
    ),
    "two equal messages": (
        RESPONSES,
        [*[added(), delta("Hello."), done(message("Hello."))] * 2, completed(*[message("Hello.")] * 2)],
        "Hello.\n\nHello.",
    ),
    "a repeated message before another": (
        RESPONSES,
        [
            *(each for text in "aab" for each in (added(), done(message(text)))),
            completed(*map(message, "aab")),
        ],
        "a\n\nb",
    ),
    "two messages at once": (
        RESPONSES,
        [
            *(
                delta(text) | {"output_index": at % 2}
                for at, text in enumerate(["Fly ", "Stay ", "300", "120"])
            ),
            completed(),
        ],
        "Fly 300\n\nStay 120",
    ),
    "words before a call that the end leaves out": (
        RESPONSES,
        [delta("Looking."), done(SEARCH), delta("Four."), completed(message("Four."))],
        "Looking.\n\nFour.",
    ),
    "messages joined at the end": (
        RESPONSES,
        [added(), delta("One."), added(), delta("Two."), completed(message("One. Two. Three."))],
        "One.\n\nTwo. Three.",
    ),
    "a generated image": (
        RESPONSES,
        [completed({"type": "image_generation_call", "result": "aGk="})],
        "[The agent made a file, not shown: image.png]",
    ),
}
REPLACED = {
    "by a whole message": (CHAT, [*words("It is ", "50."), whole("No.")]),
    "in the final output": (RESPONSES, [delta("It is "), delta("50."), completed(message("No."))]),
    "in its item": (RESPONSES, [delta("It is 50."), done(message("No.")), completed()]),
    "in its part": (RESPONSES, [delta("It is 50."), event("output_text.done", text="No."), completed()]),
    "by a shorter text": (RESPONSES, [delta("No. It is 50."), completed(message("No."))]),
    "and the second withdrawn": (
        RESPONSES,
        [delta("No."), done(message("No.")), added(), delta("It is 50."), completed(message("No."))],
    ),
}


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("case", SAME_OR_MORE)
def test_the_answer_comes_whole_and_once(case, streamed):
    kind, frames, answer = SAME_OR_MORE[case]
    server = Server(kind, sse(*frames))

    assert server.run(streamed=streamed)[-1] == Done()
    assert server.answer == answer


@pytest.mark.parametrize("case", REPLACED)
def test_a_replaced_answer_is_the_last_word_unless_a_stream_has_had_the_first(behind, case):
    kind, frames = REPLACED[case]
    client, _ = behind(kind, sse(*frames))
    assert ask(client).output_text == "No."

    held = Server(kind, sse(*frames), answer="final")
    assert (held.run()[-1], held.answer) == (Done(), "No.")
    with pytest.raises(AnswerRewritten):
        Server(kind, sse(*frames)).run()


def cut_off(reason):
    return event("incomplete", response={"incomplete_details": {"reason": reason}})


@pytest.mark.parametrize(
    ("kind", "frames", "reason"),
    [
        (CHAT, [*words("One, two,"), chunk("length")], "max_output_tokens"),
        (CHAT, [*words("One, two,"), chunk("length"), chunk("stop")], "max_output_tokens"),
        (CHAT, [*words("One, two,"), chunk("content_filter")], "content_filter"),
        (RESPONSES, [delta("One, two,"), cut_off("max_output_tokens")], "max_output_tokens"),
        (RESPONSES, [delta("One, two,"), cut_off("content_filter")], "content_filter"),
        (RESPONSES, [delta("One, two,"), completed(status="incomplete")], "max_output_tokens"),
    ],
)
def test_an_answer_that_is_cut_off_is_incomplete_and_is_history(behind, kind, frames, reason):
    client, calls = behind(kind, sse(*frames), "01-answer")

    cut = ask(client)
    ask(client, previous_response_id=cut.id)

    assert (cut.status, cut.incomplete_details.reason, cut.output_text) == ("incomplete", reason, "One, two,")
    history = sent(calls)["messages" if kind == CHAT else "input"]
    assert [each["content"] for each in history] == ["Hi", "One, two,", "Hi"]


def test_llama_cpp_at_its_token_limit_is_cut_off():
    assert Server(CHAT, "02-cut-off").run()[-1] == Done("max_output_tokens")


def test_a_thought_that_comes_as_text_and_as_summary_is_shown_once():
    forms = [
        event(f"reasoning_{form}.delta", delta=text)
        for text in ("Plan ", "it.")
        for form in ("text", "summary_text")
    ]

    events = Server(RESPONSES, sse(*forms, completed(message("Hi")))).run()

    assert only(events, Reasoning) == [Reasoning("Plan "), Reasoning("it.")]


@pytest.mark.parametrize("kind", [CHAT, RESPONSES])
def test_a_think_block_is_reasoning_and_is_not_sent_back(behind, kind):
    pieces = ["<thi", "nk>private plan</think>", "Hello"]
    frames = [*map(delta, pieces), completed(message("".join(pieces)))]
    reply = marked(*words(*pieces)) if kind == CHAT else sse(*frames)
    client, calls = behind(kind, reply, "01-answer", think_tags=True)

    first = list(ask(client, stream=True))[-1].response
    ask(client, previous_response_id=first.id)

    assert (thoughts(first), first.output_text) == ("private plan", "Hello")
    assert b"Hello" in calls.calls.last.request.content and b"plan" not in calls.calls.last.request.content


@pytest.mark.parametrize(
    ("kind", "given", "made"), [(CHAT, "prompt", "completion"), (RESPONSES, "input", "output")]
)
def test_usage_has_cached_and_reasoning_tokens(behind, kind, given, made):
    counts = {
        f"{given}_tokens": 100,
        f"{made}_tokens": "20",
        f"{given}_tokens_details": {"cached_tokens": 80.0},
        f"{made}_tokens_details": {"reasoning_tokens": 15},
    }
    chunks = chunk("stop", content="Hi"), {"choices": [], "usage": counts}, {"usage": {"prompt_tokens": 0}}
    client, _ = behind(kind, marked(*chunks) if kind == CHAT else sse(completed(usage=counts)))

    usage = ask(client).usage

    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (100, 80)
    assert (usage.output_tokens, usage.output_tokens_details.reasoning_tokens) == (20, 15)


@pytest.mark.parametrize("kind", [CHAT, RESPONSES])
def test_a_rate_limit_and_a_full_context_keep_their_meaning(behind, kind):
    full = {"message": "too long", "code": "context_length_exceeded"}
    too_long = [httpx.Response(400, json={"error": full}), sse({"error": full})]
    too_long += [recorded("chat-completions/03-too-long")]
    client, _ = behind(kind, httpx.Response(429, headers={"retry-after": "2"}), *too_long)

    with pytest.raises(openai.RateLimitError) as limited:
        ask(client)
    assert (limited.value.code, limited.value.response.headers["retry-after"]) == (
        "upstream_rate_limited",
        "2",
    )
    for _ in too_long:
        with pytest.raises(openai.BadRequestError, match="too long") as refused:
            ask(client)
        assert refused.value.code == "context_length_exceeded"


def no_message_repeats(items):
    return not any(one and two and "".join(one) == "".join(two) for one, two in itertools.pairwise(items))


# Few tokens, so that a model often repeats itself. None stands for a call.
TOKENS = st.lists(st.sampled_from(["a", "b ", "Hello", "Hello."]), min_size=1, max_size=4)
ITEMS = (
    st.tuples(st.lists(TOKENS | st.none(), max_size=3), TOKENS)
    .map(lambda both: [*both[0], both[1]])
    .filter(no_message_repeats)
)
OPTIONAL = ["output_item.added", "output_text.delta", "output_text.done", "output_item.done"]


def strict_stream(items):
    """The events of a server that keeps to the API."""
    frames, output = [event("created", response={"id": "resp_up"})], []
    for index, tokens in enumerate(items):
        item = (message("".join(tokens)) if tokens else SEARCH) | {"id": f"item_{index}"}
        own = [added(type=item["type"], id=item["id"])]
        if tokens:
            own += [*map(delta, tokens), event("output_text.done", text="".join(tokens))]
        frames += [each | {"item_id": item["id"], "output_index": index} for each in [*own, done(item)]]
        output.append(item)
    return [*frames, completed(*output)]


def assert_whole_and_once(frames, items):
    server = Server(RESPONSES, sse(*frames))
    events = server.run()
    assert events[-1] == Done()
    assert "".join(server.answer.split()) == "".join("".join(map("".join, filter(None, items))).split())
    assert len(only(events, ToolCall)) == items.count(None)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(ITEMS, st.sets(st.sampled_from(OPTIONAL)), st.sets(st.sampled_from(["item_id", "output_index"])))
def test_any_kind_of_event_and_any_id_can_be_left_out(items, kinds, fields):
    kept = (each for each in strict_stream(items) if each["type"].removeprefix("response.") not in kinds)

    assert_whole_and_once([{key: each[key] for key in each.keys() - fields} for each in kept], items)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(ITEMS, st.data())
def test_numbered_events_can_come_twice_and_out_of_order(items, data):
    frames = [each | {"sequence_number": number} for number, each in enumerate(strict_stream(items))]
    first, second = (data.draw(st.integers(1, len(frames) - 3)) for _ in range(2))
    frames[first : first + 2] = frames[first + 1], frames[first]
    frames.insert(second + data.draw(st.integers(0, 2)), frames[second])

    assert_whole_and_once(frames, items)
