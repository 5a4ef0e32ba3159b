"""What the tests of mappings send and look at."""

import base64

import openai
import pytest

from tests.engines.calls import items, streamed


def failure(client, given="hi", after=None, **options):
    """One turn that must fail: (the error's message, the text that was kept)."""
    stream = streamed(client, given, after, **options)
    started = next(stream).response
    with pytest.raises(openai.APIError) as raised:
        list(stream)
    stored = client.responses.retrieve(started.id)
    assert stored.status == "failed"
    return raised.value.message, stored.output_text


def with_files(text, *files):
    """An input with attachments, each given as (name, media type, bytes)."""
    parts = [
        {
            "type": "input_file",
            "filename": name,
            "file_data": f"data:{kind};base64,{base64.b64encode(data).decode()}",
        }
        for name, kind, data in files
    ]
    return [{"role": "user", "content": [*([{"type": "input_text", "text": text}] if text else []), *parts]}]


def shown(response):
    """Each output item in brief."""

    def brief(item):
        if item.type == "mcp_call":
            return (item.name, item.arguments, item.output)
        if item.type == "reasoning":
            return ("reasoning", "".join(part.text for part in item.summary or item.content))
        return "".join(part.text for part in item.content)

    return [brief(item) for item in response.output]


def tokens(response):
    return (response.usage.input_tokens, response.usage.output_tokens)


def annotations(response):
    return [each for item in items(response, "message") for part in item.content for each in part.annotations]


def downloaded(client, response):
    """The bytes of each file that the agent made, by its name."""
    files = annotations(response)
    assert len({file.filename for file in files}) == len(files)
    return {file.filename: client.files.content(file.file_id).content for file in files}
