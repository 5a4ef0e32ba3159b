"""Replicas' metrics while their database hangs, and while one of them is cut off."""

import httpx
import pytest

from tests.support.adapter import AdapterProcess
from tests.support.metrics import moved, samples
from tests.support.processes import free_port, frozen, wait_until
from tests.support.serving import HeldTurn, ask, config_text, wait_for_text

pytestmark = pytest.mark.postgres
PROMETHEUS_WAITS = 10


class Watched(AdapterProcess):
    def __init__(self, store_url, engine, folder, more=""):
        self.metrics_port = free_port()
        config = config_text(store_url, engine, f"{more}\n[metrics]\nport = {self.metrics_port}")
        super().__init__(config, folder)

    def figures(self):
        url = f"http://127.0.0.1:{self.metrics_port}/metrics"
        return samples(httpx.get(url, trust_env=False, timeout=PROMETHEUS_WAITS))


def test_a_scrape_answers_while_the_database_hangs_or_takes_no_write(postgres, cable, engine, tmp_path):
    with Watched(cable.reroute(postgres.new_database()), engine, tmp_path) as replica:
        ask(replica.http())
        with cable.silent():
            figures = replica.figures()
            assert (figures["store_up",], moved(figures, "spent_turns")) == (0, {})
            assert figures["turns_total", "a", "completed"] == 1
        wait_until(lambda: replica.figures()["store_up",], 30)
        errors = replica.figures()["store_errors_total",]
        postgres.set_read_only(True)
        try:
            wait_until(lambda: not replica.figures()["store_up",])
            figures = replica.figures()
        finally:
            postgres.set_read_only(False)
        assert figures["store_errors_total",] > errors and figures["spent_turns", "shop", "month"] == 1


def test_a_lost_turn_counts_once_though_its_replica_comes_back(postgres, engine, tmp_path):
    database = postgres.new_database()
    with Watched(database, engine, tmp_path) as victim, Watched(database, engine, tmp_path) as other:
        turn = HeldTurn(victim.http(), engine)
        wait_for_text(other.http(), turn.id)
        with frozen(victim.pid):
            wait_until(lambda: other.log_lines("turn"), 30)
        assert turn.finish()["status"] == "failed"
        wait_until(lambda: victim.log_lines("turn_moved"))

        assert moved(other.figures(), "turns_total") == {("a", "failed"): 1}
        assert moved(victim.figures(), "turns_total") == {}
        assert moved(victim.figures(), "spent_turns") == moved(other.figures(), "spent_turns") != {}
