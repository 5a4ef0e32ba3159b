"""A user of Open WebUI, in Chromium. It keeps the requests that each of the user's actions causes."""

import contextlib
import json

from playwright.sync_api import expect

from tests.support.processes import wait_until

PATIENCE = 90
expect.set_options(timeout=PATIENCE * 1000)


class Recorder:
    """Stands before the adapter's app."""

    def __init__(self, app):
        self._app = app
        self.requests = []

    async def __call__(self, scope, receive, send):
        parts = []

        async def keep():
            message = await receive()
            if message["type"] == "http.request":
                parts.append(message["body"])
                if not message.get("more_body"):
                    headers = {name.decode(): value.decode() for name, value in scope["headers"]}
                    body = json.loads(b"".join(parts))
                    self.requests.append({"path": scope["path"], "headers": headers, "body": body})
            return message

        await self._app(scope, keep if scope["method"] == "POST" else receive, send)


class Browser:
    def __init__(self, chromium, server, adapter):
        self._chromium, self._server, self.adapter = chromium, server, adapter
        config = adapter._server.config
        self._recorder = config.loaded_app = Recorder(config.loaded_app)
        self._contexts = []
        self.steps = []
        """For each action, its requests."""

    def new_user(self, role="user"):
        token = self._server.new_user(role)
        settings = {"ui": {"promptAutocomplete": True, "showChangelog": False}}
        self._server.admin.post(
            "/api/v1/users/user/settings/update", json=settings, headers={"authorization": f"Bearer {token}"}
        ).raise_for_status()
        self._contexts.append(context := self._chromium.new_context(base_url=self._server.url))
        context.set_default_timeout(PATIENCE * 1000)
        context.add_cookies([{"name": "token", "value": token, "url": self._server.url}])
        context.add_init_script(f"localStorage.token = {json.dumps(token)}")
        page = context.new_page()
        page.goto("/")
        expect(page.get_by_text("support").first).to_be_visible()
        return User(page, self)

    @contextlib.contextmanager
    def step(self, *, ends=True):
        """An action that makes a request. Unless its turn is left running, its tasks are waited for too."""
        requests = self._recorder.requests
        before = len(requests)
        yield
        wait_until(lambda: requests[before:], PATIENCE, "Open WebUI's request")
        if ends:
            self.wait_until_idle()
        self.steps.append(requests[before:])

    def wait_until_idle(self):
        wait_until(self._server.is_idle, PATIENCE, "Open WebUI to finish")

    def close(self):
        for context in self._contexts:
            context.close()


class User:
    def __init__(self, page, browser):
        self._page, self._browser = page, browser
        self._input = page.locator("#chat-input")
        self._messages = page.locator("#messages-container [id^=message-][dir]")

    def new_chat(self, *, temporary=False):
        self._page.locator("#sidebar-new-chat-button").first.dispatch_event("click")
        expect(self._messages).to_have_count(0)
        if temporary and "temporary-chat=true" not in self._page.url:
            self._page.locator("#temporary-chat-button").click()

    def attach(self, name, text):
        file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
        with self._page.expect_response("**/process/status*") as status:
            self._page.locator("input[type=file][multiple]").first.set_input_files(file)
        status.value.finished()

    def say(self, text, *, ends=True):
        with self._browser.step(ends=ends):
            self._input.fill(text)
            self._page.locator("#send-message-button").click()

    def hesitate(self, text):
        """Types, and waits for the words to be completed."""
        with self._browser.step(), self._page.expect_response("**/auto/completions"):
            self._input.press_sequentially(text)

    def stop(self):
        self._page.get_by_role("button", name="Stop", exact=True).click()
        self._browser.wait_until_idle()

    def regenerate(self, how="Try Again"):
        with self._browser.step():
            self._press("Regenerate", self._messages.last)
            self._page.get_by_text(how, exact=True).click()

    def continue_answer(self):
        with self._browser.step():
            self._press("Continue Response", self._messages.last)

    def edit(self, old, new):
        with self._browser.step():
            self._press("Edit", self._message(old))
            self._page.locator("textarea[id^=message-edit-]").fill(new)
            self._page.locator("#confirm-edit-message-button").click()

    def switch_branch(self, text, way):
        self._press(f"{way} message", self._message(text))

    def sees(self, text):
        expect(self._messages.last).to_contain_text(text)

    def _message(self, text):
        return self._messages.filter(has=self._page.get_by_text(text, exact=True)).first

    def _press(self, button, message):
        message.hover()
        message.locator(f'[aria-label="{button}"]').first.click()
