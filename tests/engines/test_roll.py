"""A short roll between two real LangGraph servers."""

import pytest

from tests.engines.roll import Roll

pytestmark = pytest.mark.engines


def test_a_roll_with_a_kill_loses_no_completed_turn_and_runs_none_twice(tmp_path, store_url):
    figures = Roll(tmp_path, store_url, replicas=1, clients=6).run(turns_a_step=15).check()
    assert all(figures.values()), figures
