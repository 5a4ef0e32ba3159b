"""What the playground's tests do on a page."""

import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.support.console import ADMIN_SECRET

RUNNERS = {"curl": ["bash"], "Python": [sys.executable, "-"]}


def button(page, name):
    return page.get_by_role("button", name=name, exact=name != "Options")


def click(page, name):
    button(page, name).click()


def sign_in(page, secret=ADMIN_SECRET):
    page.get_by_label("Admin key").fill(secret)
    page.get_by_label("Admin key").press("Enter")


def send(page, text):
    """Does not wait for the answer."""
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")


def click_twice(page, name):
    """As two taps would: at one place, whatever has come to be there, and not marked as a double click."""
    box = button(page, name).bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(*place)
    return lambda: page.mouse.click(*place)


def run_snippet(page, tab, secret):
    """Copies the inspected turn's request, and gives the code and what it printed."""
    click(page, tab)
    click(page, "Copy")
    expect(page.get_by_role("status")).to_contain_text("Copied")
    code = page.evaluate("() => navigator.clipboard.readText()")
    env = {**os.environ, "ADAPTER_KEY": secret, "no_proxy": "127.0.0.1"}
    ran = subprocess.run(RUNNERS[tab], input=code, env=env, text=True, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    return code, ran.stdout
