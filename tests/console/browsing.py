"""Steps on the pages of threads, for the browser tests."""


def open_thread(page, reply):
    page.goto(f"/console#/threads/{reply.headers['x-thread-id']}")
    page.get_by_role("heading", name="Turn 1", exact=True).wait_for()


def confirm(page):
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()


def search(page, words):
    page.get_by_label("Search").fill(words)
    page.keyboard.press("Enter")
