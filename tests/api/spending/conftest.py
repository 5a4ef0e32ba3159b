import datetime
import time

import pytest


@pytest.fixture
def travel(monkeypatch):
    """Sets the clock to a UTC time, from which it runs on."""
    now = time.time

    def to(moment):
        ahead = datetime.datetime.fromisoformat(f"{moment}Z").timestamp() - now()
        monkeypatch.setattr(time, "time", lambda: now() + ahead)

    return to
