"""The real Open WebUI, with the documented settings and no way out of this machine."""

import json
import socket
from pathlib import Path

import httpx

from tests.chat_uis import page
from tests.support.processes import Process, free_port, virtualenv

PASSWORD = "a-long-Password-1"
TASKS = ("TITLE", "TAGS", "FOLLOW_UP", "AUTOCOMPLETE", "RETRIEVAL_QUERY")


class OpenWebUI(Process):
    def __init__(self, folder):
        self.adapter_port = free_port()
        # Whatever it asks of another host goes to this proxy, which never answers.
        self._proxy = socket.create_server(("127.0.0.1", 0))
        self._proxy.setblocking(False)
        proxy = f"http://127.0.0.1:{self._proxy.getsockname()[1]}"
        self._documented = page.open_webui_environment(f"http://127.0.0.1:{self.adapter_port}")
        offline = {
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
            **{f"{use}_OPENAI_API_BASE_URL": proxy for use in ("RAG", "IMAGES", "AUDIO_STT", "AUDIO_TTS")},
            "OFFLINE_MODE": "true",
            "ANONYMIZED_TELEMETRY": "false",
            "ENABLE_OTEL": "false",
            "ENABLE_VERSION_UPDATE_CHECK": "false",
            "ENABLE_COMMUNITY_SHARING": "false",
            "ENABLE_PIP_INSTALL_FRONTMATTER_REQUIREMENTS": "false",
            "ENABLE_OLLAMA_API": "false",
            "RAG_EMBEDDING_ENGINE": "openai",
            "BYPASS_EMBEDDING_AND_RETRIEVAL": "true",
        }
        own = {
            "DATA_DIR": str(folder),
            "WEBUI_SECRET_KEY": "a-secret-that-signs-the-tests-tokens",
            "WEBUI_ADMIN_EMAIL": "admin@example.com",
            "WEBUI_ADMIN_PASSWORD": PASSWORD,
        }
        programs = virtualenv("open-webui", Path(__file__).with_name("requirements.txt"), "--no-deps")
        port = free_port()
        command = [programs / "open-webui", "serve", "--host", "127.0.0.1", "--port", port]
        env = offline | own | self._documented
        super().__init__(command, port, folder / "log", cwd=folder, env=env, start_seconds=600)

    def __enter__(self):
        self.start()
        self.admin = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        signed_in = self._post("/api/v1/auths/signin", email="admin@example.com", password=PASSWORD)
        self.admin.headers["authorization"] = f"Bearer {signed_in['token']}"
        self._tasks = self.admin.get("/api/v1/tasks/config").json()
        self._users = 0
        return self

    def __exit__(self, *_):
        self.stop()
        self.admin.close()
        with self._proxy:
            try:
                asked, _ = self._proxy.accept()
            except BlockingIOError:
                return
            with asked:
                raise AssertionError(f"Open WebUI tried to leave this machine: {asked.recv(200)}")

    def set_up(self, api, tasks):
        """Changes the documented settings as an admin would: the connection's API type, and the tasks."""
        connection = json.loads(self._documented["OPENAI_API_CONFIGS"])["0"]
        settings = self.admin.get("/openai/config").json()
        settings["OPENAI_API_CONFIGS"]["0"] = connection | ({"api_type": api} if api == "responses" else {})
        self._post("/openai/config/update", **settings)
        on = {f"ENABLE_{task}_GENERATION": True for task in TASKS if tasks}
        self._post("/api/v1/tasks/config/update", **self._tasks | on)

    def new_user(self, role):
        """Returns the user's token."""
        self._users += 1
        name = f"user{self._users}"
        fields = {"name": name, "email": f"{name}@example.com", "password": PASSWORD, "role": role}
        return self._post("/api/v1/auths/add", **fields)["token"]

    def is_idle(self):
        return not self.admin.get("/api/tasks").json()["tasks"]

    def _post(self, path, **body):
        return self.admin.post(path, json=body).raise_for_status().json()
