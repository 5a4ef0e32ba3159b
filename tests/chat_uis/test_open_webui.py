"""The real Open WebUI in Chromium. With RECORD=1, its requests are saved for `test_recorded.py`."""

import os
import shutil

import pytest

from tests.chat_uis import recordings
from tests.chat_uis.open_webui import OpenWebUI
from tests.chat_uis.scenarios import APIS
from tests.support.adapter import Adapter

pytestmark = [pytest.mark.chat_uis, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def open_webui(tmp_path_factory):
    with OpenWebUI(tmp_path_factory.mktemp("open-webui")) as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "these tests need Chromium"
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.mark.parametrize("api", APIS)
def test_in_a_browser(scenario, api, tables, engine, open_webui, chromium, tmp_path):
    from tests.chat_uis.browser import Browser

    adapter = Adapter(tables, tmp_path)
    adapter._port = open_webui.adapter_port
    with adapter:
        open_webui.set_up(api, scenario.tasks)
        browser = Browser(chromium, open_webui, adapter)
        try:
            scenario.play(browser, engine)
        finally:
            browser.close()
    if os.environ.get("RECORD"):
        recordings.save(scenario, api, browser.steps)
