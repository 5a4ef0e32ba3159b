import shutil

import pytest

from tests.support.console import ADMIN_SECRET, KEYS


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium"
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def adapter(serve):
    front = {"name": "front", "secret": "front-secret", "user_header": "x-user"}
    return serve(keys=[*KEYS, front], agent={"show": ["reasoning", "tools"]})


@pytest.fixture
def visitor(browser, adapter):
    """A page that is not signed in. Any script error, or anything that the policy blocks, fails the test."""
    problems = []
    with browser.new_context(
        base_url=adapter.url, permissions=["clipboard-read", "clipboard-write"], ignore_https_errors=True
    ) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on(
            "request", lambda request: request.url.startswith(adapter.url) or problems.append(request.url)
        )
        page.expose_function("report", lambda problem: problems.append(problem))
        page.add_init_script(
            "addEventListener('securitypolicyviolation', (it) => report(it.violatedDirective))"
        )
        page.goto("/console")
        yield page
    assert problems == []


@pytest.fixture
def page(visitor):
    visitor.get_by_label("Admin key").fill(ADMIN_SECRET)
    visitor.keyboard.press("Enter")
    visitor.get_by_role("button", name="Sign out").wait_for()
    return visitor


@pytest.fixture
def say(page):
    """Sends a message in the playground, and gives its turn once that has ended."""

    def say(text):
        turn = page.locator(".turn").nth(page.locator(".turn").count())
        page.get_by_label("Message").fill(text)
        page.keyboard.press("Enter")
        turn.get_by_role("link", name="Open thread").wait_for()
        return turn

    return say
