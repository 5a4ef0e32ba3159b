"""A turn whose usage is not reported, or not all of it, still spends of the day's tokens."""

import pytest

from tests.support.engine import DONE, RESET, Hold, failure, text
from tests.support.shop import Shop, refusal

BUDGET = 1000
PROMPT, WORDS = "p" * 40, text("w" * 400)
USAGE = {"type": "usage", "input_tokens": 7, "output_tokens": 3}


@pytest.fixture(params=["limits", "user_limits"])
def shop(serve, request):
    with serve(key={request.param: {"tokens_per_day": BUDGET}}).http() as http:
        yield Shop(http, "ann")


def spent_and_shown(shop):
    shown = shop.get("/usage").json()["total_tokens"]
    return BUDGET - int(shop.say().headers["x-ratelimit-remaining-tokens"]), shown


def test_a_cancelled_turn_is_charged_by_its_text(shop, engine):
    engine.script(WORDS, Hold())
    with shop.running(PROMPT) as turn:
        assert shop.cancel(turn.id).json()["status"] == "cancelled"
    assert spent_and_shown(shop) == (110, 0)


@pytest.mark.parametrize(
    ("steps", "figures"),
    [
        ((WORDS, failure()), (110, 0)),
        ((RESET,), (10, 0)),
        ((*[text("a")] * 20, failure()), (30, 0)),
        ((WORDS, USAGE, failure()), (10, 10)),
        ((WORDS, USAGE, WORDS, failure()), (110, 10)),
        ((429,), (0, 0)),
        ((WORDS, DONE), (110, 0)),
        ((WORDS, USAGE | {"input_tokens": 0, "output_tokens": 0}, DONE), (111, 0)),
        ((USAGE, WORDS, DONE), (10, 10)),
    ],
    ids=[
        "text",
        "no text",
        "a token a delta",
        "all reported",
        "some reported",
        "refused",
        "completed",
        "zeros",
        "completed and reported",
    ],
)
def test_only_what_the_engine_may_have_spent_unreported_is_estimated(shop, engine, steps, figures):
    engine.script(*steps)
    shop.post(PROMPT)
    assert spent_and_shown(shop) == figures


def test_estimates_use_up_the_budget_and_a_delete_refunds_none(shop, engine):
    engine.script(*[WORDS] * 10, failure())
    shop.delete(shop.fail().id)
    assert refusal(shop.post()) == (429, "insufficient_quota")
