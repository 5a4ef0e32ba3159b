"""A sign-in that a change of the config has ended stays ended."""

import pytest

from adapter.store.console import sign_ins
from tests.support.adapter import Adapter
from tests.support.console import KEYS, Operator
from tests.support.processes import wait_until

SPARE = {"name": "spare", "secret": "spare", "admin": True}


def restart(adapter, **tables):
    adapter.tables |= tables
    adapter.restart()


@pytest.mark.parametrize(
    ("apply", "change"),
    [(Adapter.reload, {"admin": False}), (Adapter.reload, {"name": "renamed"}), (restart, {"secret": "new"})],
)
def test_putting_the_config_back_revives_no_sign_in(serve, apply, change):
    adapter = serve(keys=[KEYS[-1], SPARE])
    ended, kept = Operator(adapter.url).sign_in(), Operator(adapter.url).sign_in("spare")
    apply(adapter, keys=[KEYS[-1] | change, SPARE])
    wait_until(lambda: len(adapter.read(sign_ins.secret_tags)) == 1)
    apply(adapter, keys=[KEYS[-1], SPARE])
    assert [it.get("session").status_code for it in (ended, kept)] == [401, 200]


def test_a_new_sign_in_ends_the_one_that_its_browser_had(adapter, operator):
    old = {"cookie": f"adapter_console={operator.cookies['adapter_console']}"}
    operator.sign_in()
    assert Operator(adapter.url).get("session", headers=old).status_code == 401
    assert operator.get("session").status_code == 200
