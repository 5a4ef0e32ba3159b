"""Clients that send the whole conversation again."""

import base64

import pytest

from tests.support.adapter import AGENT, PLAIN, STATEFUL
from tests.support.engine import DONE, text, tool
from tests.support.shop import Shop, assistant, user

SHOW = {"show": ["reasoning", "tools"]}
TWO_MESSAGES = ({"type": "reasoning", "delta": "Hm"}, text("One."), *tool(), text("Two."), DONE)


def references(said):
    return [{"type": "item_reference", "id": item["id"]} for item in said.output]


def without_message_ids(said):
    return [{**item, "id": None} if item["type"] == "message" else item for item in said.output]


@pytest.mark.parametrize("base", [AGENT, PLAIN])
@pytest.mark.parametrize("echo", [lambda said: said.output, references, without_message_ids])
def test_echoed_ids_continue_their_thread(serve, engine, base, echo):
    shop = Shop(serve(agent=SHOW).http(base))
    engine.script(*TWO_MESSAGES)
    first = shop.say("1")
    system = {"role": "system", "content": "Be brief."}
    second = shop.say([system, user("1"), *echo(first), user("aside"), user("2")])
    assert (second.thread, engine.session, engine.history) == (first.thread, "s1", ["aside"])
    assert engine.last["instructions"] == "Be brief."
    assert shop.transcript(second.id) == ["1", "One.", "Two.", "aside", "2"]


def test_turns_that_are_resent_without_ids_after_an_echo_continue_its_thread(serve, engine):
    shop = Shop(serve(agent=SHOW).http())
    engine.script(*TWO_MESSAGES)
    first = shop.say("1")
    history = [user("1"), *without_message_ids(first)]
    for prompt in "234":
        said = shop.say([*history, user(prompt)])
        history += [user(prompt), *without_message_ids(said)]
        assert (said.thread, engine.session, engine.history) == (first.thread, "s1", [])
    assert shop.say([*history[:-1], assistant("edited"), user("5")]).thread != first.thread
    assert engine.history[-2:] == ["4", "edited"]


def test_an_echo_of_an_earlier_response_forks(shop, engine):
    first = shop.say("1")
    shop.say([user("1"), *first.output, user("2")])
    assert shop.say([user("1"), *first.output, user("2b")]).thread != first.thread
    assert (engine.session, engine.history) == (None, ["1", "re: 1"])


@pytest.mark.parametrize("echo", [lambda said: said.output, references])
def test_under_the_stateful_base_an_echo_seeds_a_new_thread(adapter, engine, echo):
    shop = Shop(adapter.http(STATEFUL))
    first = shop.say("1")
    assert shop.say([user("1"), *echo(first), user("2")]).thread != first.thread
    assert (engine.session, engine.history) == (None, ["1", "re: 1"])


def test_a_reference_to_a_stored_prompt_can_drive_a_turn(shop, engine):
    prompt = shop.get(f"/responses/{shop.say('again?').id}/input_items").json()["first_id"]
    assert shop.say([{"type": "item_reference", "id": prompt}]).texts == ["re: again?"]


@pytest.mark.parametrize("answer", [["One.", "Two."], ["One.Two."], ["<think>Hm</think>", "One.\n\nTwo."]])
def test_a_leading_run_that_repeats_the_transcript_is_not_written_twice(serve, engine, answer):
    shop = Shop(serve(agent=SHOW).http())
    engine.script(*TWO_MESSAGES)
    first = shop.say("1")
    second = shop.say([user("1"), *map(assistant, answer), user("aside"), user("2")], first.id)
    assert engine.history == ["aside"]
    assert shop.transcript(second.id) == ["1", "One.", "Two.", "aside", "2"]


def test_a_part_of_the_transcript_is_new_history(shop, engine):
    thread = shop.say("1").thread
    shop.say("2", thread=thread)
    shop.say([user("1"), assistant("re: 1"), user("3")], thread=thread)
    assert engine.history == ["1", "re: 1"]


def test_a_message_whose_id_is_in_the_thread_is_not_written_twice(shop, engine):
    seed = assistant("seed", id="mine-1")
    first = shop.say([seed, user("1")])
    second = shop.say("2", first.id)
    third = shop.say([seed, user("2"), *second.output, user("3")], second.id)
    assert engine.history == []
    assert shop.transcript(third.id) == ["seed", "1", "re: 1", "2", "re: 2", "3"]


@pytest.fixture
def recognising(serve):
    return serve(agent={"recognise_history": True})


RESENT = [user("1"), assistant("re: 1"), user("2")]


def test_a_users_whole_transcript_is_recognised(recognising, engine):
    shop = Shop(recognising.http(), "ann")
    shop.say("another")
    first = shop.say("1")
    assert (
        shop.say(RESENT).thread == shop.say([*RESENT, assistant("re: 2"), user("3")]).thread == first.thread
    )
    assert (engine.session, engine.history) == ("s2", [])
    assert shop.say(RESENT).thread != first.thread


def test_history_is_not_recognised_in_doubt(recognising):
    ann, nobody = Shop(recognising.http(), "ann"), Shop(recognising.http())
    assert nobody.say("1").thread != nobody.say(RESENT).thread
    assert ann.say("1", model="b").thread != ann.say(RESENT, model="b").thread
    first = ann.say("1")
    assert Shop(recognising.http(), "bob").say(RESENT).thread != first.thread
    twin = ann.say("1")
    assert ann.say(RESENT).thread not in (first.thread, twin.thread)


def test_the_same_words_about_another_file_are_another_thread(recognising):
    def asking(data):
        file = {"type": "input_file", "file_data": base64.b64encode(data).decode()}
        return user([{"type": "input_text", "text": "1"}, file])

    shop = Shop(recognising.http(), "ann")
    first = shop.say([asking(b"short")])
    assert shop.say([asking(b"much longer"), *RESENT[1:]]).thread != first.thread
    assert shop.say([asking(b"short"), *RESENT[1:]]).thread == first.thread
