"""Citations, images, phases and refusals from a Chat Completions or Responses server."""

import httpx
import pytest

from tests.engines.calls import items
from tests.engines.replay import URL, sent, sse
from tests.engines.test_openai_style import (
    CHAT,
    RESPONSES,
    SEARCH,
    chunk,
    completed,
    delta,
    done,
    event,
    message,
)

PAGE = "https://example.com/a"
PNG = "data:image/png;base64,aGk="


def span(start, end):
    return {"type": "url_citation", "url": PAGE, "title": "A", "start_index": start, "end_index": end}


def nested(start, end):
    return [{"type": "url_citation", "url_citation": span(start, end)}]


def cited(*parts):
    content = [{"type": "output_text", "text": text, "annotations": list(marks)} for text, *marks in parts]
    return {"type": "message", "content": content}


def noted(annotation, **fields):
    return event("output_text.annotation.added", annotation=annotation, **fields)


def whole(**fields):
    return {"choices": [{"message": fields, "finish_reason": "stop"}]}


def added(**item):
    return event("output_item.added", item={"type": "message", **item})


def refusal(text):
    return {"type": "message", "content": [{"type": "refusal", "refusal": text}]}


def phased(text, phase):
    return message(text) | {"phase": phase}


def ask(client, **options):
    return client.responses.create(model="a", input="Hi", **options)


def parts(response):
    return [(item, part) for item in items(response, "message") for part in item.content]


def backed(response):
    texts = (part for _, part in parts(response))
    return [part.text[each.start_index : each.end_index] for part in texts for each in part.annotations]


SKY = cited(("🌍 is blue.", span(5, 9)))
TWO_PARTS = cited(("Look. ",), ("🌍 is blue.", span(5, 9)))
THOUGHT = "<think>hm</think>\n🌍 is blue."
CITED = {
    CHAT: {
        "in a delta": [chunk(content="🌍 is blue."), chunk("stop", annotations=nested(5, 9))],
        "before the text": [chunk(annotations=nested(5, 9)), chunk("stop", content="🌍 is blue.")],
        "in a whole message": [whole(content="🌍 is blue.", annotations=nested(5, 9))],
        "again, trimmed": [
            chunk(content="\n🌍 is blue.", annotations=nested(6, 10)),
            whole(content="🌍 is blue.", annotations=nested(5, 9)),
        ],
        "after a thought": [chunk(content=THOUGHT), chunk("stop", annotations=nested(23, 27))],
    },
    RESPONSES: {
        "in every place": [delta("🌍 is blue."), noted(span(5, 9)), done(SKY), completed(SKY)],
        "only as an event": [delta("🌍 is blue."), noted(span(5, 9)), completed()],
        "before the text": [noted(span(5, 9)), delta("🌍 is blue."), completed()],
        "only at the end, trimmed": [delta("\n🌍 is blue."), completed(SKY)],
        "in a second message": [completed(message("Look."), SKY)],
        "in a first message": [
            added(),
            done(message("🌍 is blue.")),
            added(),
            delta("Yes."),
            completed(SKY, message("Yes.")),
        ],
        "before a call": [done(SKY), done(SEARCH), delta("Yes."), completed(SKY, SEARCH, message("Yes."))],
        "in a second part": [
            delta("Look. ") | {"content_index": 0},
            delta("🌍 is blue.") | {"content_index": 1},
            noted(span(5, 9), content_index=1),
            completed(TWO_PARTS),
        ],
        "after a thought": [delta(THOUGHT), noted(span(23, 27)), completed(cited((THOUGHT, span(23, 27))))],
    },
}


@pytest.mark.parametrize("think_tags", [False, True])
@pytest.mark.parametrize("kind", CITED)
def test_a_citation_comes_once_and_points_at_its_words(behind, kind, think_tags):
    replies = (sse(*frames) for frames in CITED[kind].values())
    client, _ = behind(kind, *replies, think_tags=think_tags, show=["tools"])

    found = {case: backed(list(ask(client, stream=True))[-1].response) for case in CITED[kind]}

    assert found == {case: ["blue"] for case in CITED[kind]}


def test_the_citations_of_a_replaced_text_go_with_it(behind):
    frames = delta("It is red."), noted(span(6, 9))
    client, _ = behind(RESPONSES, sse(*frames, completed(SKY)), sse(*frames, done(SKY), completed()))

    assert [backed(ask(client)) for _ in range(2)] == [["blue"], ["blue"]]


def test_a_source_with_no_span_goes_at_the_end_and_a_document_keeps_its_name(behind):
    document = {"type": "file_citation", "file_id": "file-1", "filename": "sky.pdf", "index": 2}
    client, _ = behind(RESPONSES, sse(completed(cited(("It is blue.", span(0, 0), document, None)))))

    [(_, part)] = parts(ask(client))

    file, page = sorted(part.annotations, key=lambda each: each.type)
    assert (file.file_id, file.filename, file.index) == ("file-1", "sky.pdf", 2)
    assert (page.url, page.title, page.start_index, page.end_index) == (PAGE, "A", 11, 11)


IMAGE = {"type": "image_generation_call", "id": "ig_1", "output_format": "webp", "result": "aGk="}
IMAGES = [{"type": "image_url", "image_url": {"url": PNG}}]


@pytest.mark.parametrize(
    ("kind", "frames", "name"),
    [
        (CHAT, [chunk(content="Here.", images=IMAGES), whole(content="Here.", images=IMAGES)], "image.png"),
        (CHAT, [whole(content=[{"type": "text", "text": "Here."}, *IMAGES])], "image.png"),
        (RESPONSES, [done(IMAGE), completed(IMAGE, message("Here."))], "image.webp"),
        (RESPONSES, [done(IMAGE | {"result": None}), completed(IMAGE, message("Here."))], "image.webp"),
    ],
)
def test_an_image_is_one_file(behind, kind, frames, name):
    client, _ = behind(kind, sse(*frames), show=["files"])

    response = ask(client)

    [(_, part)], [image] = parts(response), items(response, "image_generation_call")
    [file] = part.annotations
    assert (part.text, file.filename, image.result) == ("Here.", name, "aGk=")
    assert client.files.content(file.file_id).content == b"hi"


def test_an_image_at_a_url_is_not_fetched(behind):
    images = [{"image_url": {"url": f"{URL}/a.png"}}]
    client, calls = behind(CHAT, sse(chunk("stop", images=images)), httpx.Response(200), show=["files"])

    assert (ask(client).output_text, calls.call_count) == ("[The agent made a file, not shown: image]", 1)


PHASES = [phased("Checking.", "commentary"), phased("Four.", "final_answer")]
PHASED = [
    [completed(*PHASES)],
    [*map(done, PHASES), completed()],
    [added(phase="commentary"), delta("Checking."), added(phase="final_answer"), delta("Four."), completed()],
]


@pytest.mark.parametrize("answer", ["auto", "final"])
def test_each_message_keeps_its_phase(behind, answer):
    client, _ = behind(RESPONSES, *(sse(*frames) for frames in PHASED), answer=answer)

    for _ in PHASED:
        events = list(ask(client, stream=True))
        stored = client.responses.retrieve(events[-1].response.id)

        phases = [each.item.phase for each in events if each.type == "response.output_item.added"]
        assert phases == ["commentary", "final_answer"]
        assert [(item.phase, part.text) for item, part in parts(stored)] == [
            ("commentary", "Checking."),
            ("final_answer", "Four."),
        ]


REFUSED = {
    CHAT: [[chunk(refusal="N"), chunk("stop", refusal="o.")], [whole(content=None, refusal="No.")]],
    RESPONSES: [
        [event("refusal.delta", delta="N"), event("refusal.done", refusal="No."), completed(refusal("No."))],
        [done(refusal("No.")), completed()],
        [completed(refusal("No."))],
    ],
}


@pytest.mark.parametrize(
    "text", [{}, {"format": {"type": "json_schema", "name": "n", "schema": {}, "strict": True}}]
)
@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_stays_one_and_is_history(behind, kind, text):
    client, calls = behind(kind, *(sse(*frames) for frames in REFUSED[kind]), "01-answer")

    for _ in REFUSED[kind]:
        events = list(ask(client, stream=True, text=text))

        assert "".join(each.delta for each in events if each.type == "response.refusal.delta") == "No."
        assert [(part.type, part.refusal) for _, part in parts(events[-1].response)] == [("refusal", "No.")]
    ask(client, previous_response_id=events[-1].response.id)
    history = sent(calls)["messages" if kind == CHAT else "input"]
    assert [each["content"] for each in history] == ["Hi", "No.", "Hi"]


@pytest.mark.parametrize(
    ("kind", "frames"),
    [
        (CHAT, [chunk(content="It is 50."), whole(refusal="No.")]),
        (RESPONSES, [delta("It is 50."), completed(refusal("No."))]),
        (RESPONSES, [delta("It is 50."), done(refusal("No.")), completed()]),
    ],
)
def test_a_refusal_can_replace_the_text(behind, kind, frames):
    client, _ = behind(kind, sse(*frames))

    assert [part.to_dict() for _, part in parts(ask(client))] == [{"type": "refusal", "refusal": "No."}]


def test_a_chat_caller_gets_the_refusal_and_the_messages_apart(behind):
    client, _ = behind(RESPONSES, sse(completed(refusal("No."))), sse(completed(*PHASES)))

    refused, answered = (
        client.chat.completions.create(model="a", messages=[{"role": "user", "content": "Hi"}])
        .choices[0]
        .message
        for _ in range(2)
    )

    assert (refused.refusal, refused.content or None) == ("No.", None)
    assert answered.content == "Checking.\n\nFour."
