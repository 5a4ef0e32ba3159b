"""The documented settings for LibreChat, with requests shaped as its source makes them."""

import yaml

from tests.chat_uis import page
from tests.support.adapter import Adapter
from tests.support.shop import assistant, user


def test_the_settings_of_both_sides_agree(engine, logs, store_url, tmp_path):
    (endpoint,) = yaml.safe_load(page.with_secret(page.LIBRECHAT_YAML))["endpoints"]["custom"]
    values = {"{{LIBRECHAT_USER_ID}}": "u1", "{{LIBRECHAT_BODY_CONVERSATIONID}}": "c1"}
    headers = {name: values[placeholder] for name, placeholder in endpoint["headers"].items()}
    with Adapter(page.adapter_tables(page.LIBRECHAT, engine, store_url), tmp_path) as adapter:
        client = adapter.openai(endpoint["baseURL"].removeprefix(page.ADDRESS), secret=endpoint["apiKey"])
        (model,) = [model.id for model in client.models.list()]
        assert [model] == endpoint["models"]["default"]
        for messages in ([user("one")], [user("one"), assistant("re: one"), user("two")]):
            list(
                client.chat.completions.create(
                    model=model, messages=messages, user="u1", stream=True, extra_headers=headers
                )
            )
    assert engine.runs == [(None, []), ("s1", [])]
