"""The settings in docs/chat-uis.md, which the tests take from there."""

import re
import shlex
import tomllib

from tests.support.adapter import SECRET
from tests.support.manual import snippet

ADDRESS = "http://127.0.0.1:8080"
OPEN_WEBUI = snippet("docs/chat-uis.md", "toml", "Open WebUI")
LIBRECHAT = snippet("docs/chat-uis.md", "toml", "LibreChat")
LIBRECHAT_YAML = snippet("docs/chat-uis.md", "yaml", "LibreChat")


def with_secret(settings):
    return re.sub(r"\$\{?\w+_KEY\}?", SECRET, settings)


def adapter_tables(config, engine, store_url):
    tables = tomllib.loads(with_secret(config))
    tables["agents"]["support"]["url"] = f"{engine.url}/run"
    return tables | {"store": {"url": store_url}}


def open_webui_environment(adapter_url):
    exports = with_secret(snippet("docs/chat-uis.md", "sh", "Open WebUI"))
    words = shlex.split(exports.replace(ADDRESS, adapter_url), comments=True)
    return dict(word.split("=", 1) for word in words if word != "export")
