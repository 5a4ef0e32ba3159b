"""A turn that moves to another process is counted there, once."""

from adapter.engines import Done, Text
from tests.api.rejoining.lasting import FOUND, HANGS
from tests.support.metrics import moved, scrape


def test_a_handover_is_a_takeover_and_no_loss(lasting):
    lasting.start([FOUND, Text("so far"), HANGS], [Text("so far"), Done()], key={"admin": True})
    response_id, _ = lasting.stream()
    lasting.adapter.restart()
    assert lasting.ended(response_id)["status"] == "completed"

    figures = scrape(lasting.adapter)
    assert moved(figures, "turns_taken_over_total") == {("handover", "a"): 1}
    assert (moved(figures, "turns_total"), moved(figures, "turns_lost_total")) == (
        {("a", "completed"): 1},
        {},
    )
