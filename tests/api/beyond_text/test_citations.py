"""An answer's sources, as annotations whose offsets are right in the text that the caller gets."""

import random

import pytest

from tests.support.engine import DONE, failure, text, tool
from tests.support.shop import Shop, user

PAGE = "https://lamps.example/returns"


def citation(start=None, end=None, **fields):
    return {"type": "citation", "url": PAGE, "title": "Returns", "start": start, "end": end, **fields}


def annotations(said):
    return [
        each
        for item in said.output
        if item["type"] == "message"
        for each in item["content"][0]["annotations"]
    ]


def cited(output):
    parts = [item["content"][0] for item in output if item["type"] == "message"]
    return [
        part["text"][each["start_index"] : each["end_index"]]
        for part in parts
        for each in part["annotations"]
    ]


@pytest.mark.parametrize("agent", [{}, {"show": ["tools"]}, {"answer": "final"}])
def test_offsets_count_the_engines_characters_and_not_our_blank_lines(serve, engine, agent):
    adapter = serve(agent=agent)
    shop = Shop(adapter.http())
    script = [citation(2, 6), text("💡 Olá!"), *tool(), text("30 "), text("days."), citation(6, 13), DONE]
    for _ in range(4):
        engine.script(*script)

    response = shop.events()[-1]["response"]
    assert cited(response["output"]) == cited(shop.say().output) == ["Olá!", "30 days"]

    chat = adapter.openai().chat.completions
    message = chat.create(model="a", messages=[user("hi")]).choices[0].message
    spans = [each.url_citation for each in message.annotations]
    assert [message.content[span.start_index : span.end_index] for span in spans] == ["Olá!", "30 days"]
    deltas = [
        chunk.choices[0].delta.to_dict()
        for chunk in chat.create(model="a", messages=[user("hi")], stream=True)
    ]
    assert [each for delta in deltas for each in delta.get("annotations", ())] == message.to_dict()[
        "annotations"
    ]

    adapter.restart()
    assert shop.replay(response["id"])[-1]["response"]["output"] == response["output"]


def test_any_span_keeps_its_words(shop, engine):
    chance = random.Random(14)
    for _ in range(30):
        words = [f"w{n}é" for n in range(chance.randint(1, 8))]
        script = [
            step
            for n, word in enumerate(words)
            for step in (text(word), *tool(f"c{n}")[: chance.choice([0, 2])])
        ]
        whole = "".join(words)
        start = chance.randrange(len(whole))
        end = chance.randint(start + 1, len(whole))
        script.insert(chance.randint(0, len(script)), citation(start, end))
        engine.script(*script, DONE)

        (found,) = cited(shop.say().output)
        assert found == found.strip() and found.replace("\n", "") == whole[start:end]


@pytest.mark.parametrize("span", [(None, None), (3, 999), (-5, -1), ("a", "b")])
def test_a_source_with_no_usable_span_goes_at_the_end_once(shop, engine, span):
    engine.script(citation(*span), text("Look."), *tool(), text("30 days."), citation(*span), DONE)
    end = len("Look.\n\n30 days.")
    assert annotations(shop.say()) == [
        {"type": "url_citation", "url": PAGE, "title": "Returns", "start_index": end, "end_index": end}
    ]


def test_only_a_web_page_becomes_a_link(shop, engine):
    engine.script(
        text("So."), citation(url=None), citation(url="javascript:go()"), citation(title=None), DONE
    )
    document, script, page = annotations(shop.say())
    assert document == {"type": "file_citation", "file_id": "Returns", "filename": "Returns", "index": 3}
    assert (script["type"], page["type"], page["title"]) == ("file_citation", "url_citation", PAGE)


def test_a_source_that_comes_after_the_last_message_was_closed_gets_a_line(serve, engine):
    engine.script(text("30 days."), {"type": "reasoning", "delta": "Cite it."}, citation(), DONE)
    said = Shop(serve(agent={"show": ["reasoning"]}).http()).say()
    assert (said.texts, len(annotations(said))) == (["30 days.", "Returns"], 1)


def test_a_failed_turn_gains_no_text_from_its_sources(shop, engine):
    engine.script(citation(), failure())
    assert shop.fail().output == []


def test_an_engines_own_use_of_the_new_type_names_is_skipped(serve, engine):
    others = [
        {"type": kind, "payload": 1} for kind in ("citation", "data", "file", "progress", "function_call")
    ]
    engine.script(*others, {"type": "citation", "url": ["a"]}, {"type": "file", "data": {}}, text("Hi"), DONE)
    said = Shop(serve(agent={"show": ["files", "progress"], "client_tools": True}).http()).say()
    assert (len(said.output), said.texts, annotations(said)) == (1, ["Hi"], [])
