"""Progress comes as reasoning, and never joins or parts the answer."""

from tests.support.engine import DONE, text
from tests.support.shop import Shop, user

SCRIPT = (
    {"type": "progress", "text": "Searching"},
    {"type": "reasoning", "delta": "A private thought."},
    text("It is "),
    {"type": "progress", "text": "Adding up"},
    text("50."),
    DONE,
)


def test_progress_needs_show(shop, engine):
    engine.script(*SCRIPT)
    assert [item["type"] for item in shop.say().output] == ["message"]


def test_each_report_is_a_reasoning_item_beside_one_whole_message(serve, engine):
    adapter = serve(agent={"show": ["progress"]})
    shop = Shop(adapter.http())
    engine.script(*SCRIPT)
    said = shop.read(shop.events()[-1]["response"]["id"])
    assert said.texts == ["It is 50."]
    assert [item["summary"][0]["text"] for item in said.output if "summary" in item] == [
        "Searching",
        "Adding up",
    ]

    engine.script(*SCRIPT)
    with adapter.openai().chat.completions.stream(model="a", messages=[user("hi")]) as chunks:
        message = chunks.get_final_completion().choices[0].message
    assert (message.content, message.reasoning_content) == ("It is 50.", "Searching\n\nAdding up")
