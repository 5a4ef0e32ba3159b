import asyncio
import base64
import io
import json

import multipart
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.engines import Attachment, Base64, Multipart
from adapter.engines.transport.body import json_body, multipart_body
from tests.engines.replay import attachment


def whole(body):
    async def read():
        return b"".join([chunk async for chunk in body.chunks()])

    data = asyncio.run(read())
    assert len(data) == body.size, "the size is sent as Content-Length"
    return data


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.binary(max_size=7), max_size=6), st.text())
def test_a_file_in_any_pieces_is_one_base64_string(pieces, text):
    file = attachment(*pieces, media_type='text/plain;name="é"')
    encoded = base64.b64encode(b"".join(pieces)).decode()

    body = json_body({"text": text, "files": [Base64(file), {"url": Base64(file, data_url=True)}]})

    url = f'data:text/plain;name="é";base64,{encoded}'
    assert json.loads(whole(body)) == {"text": text, "files": [encoded, {"url": url}]}


def test_a_file_is_not_read_until_it_is_sent():
    file = Attachment("big.bin", "application/pdf", 3_000_000, chunks=None)

    assert json_body({"data": Base64(file)}).outline() == '{"data":"<4000000 bytes>"}'


def form_parts(*fields):
    body = multipart_body(Multipart(fields))
    boundary = multipart.parse_options_header(body.content_type)[1]["boundary"]
    parts = multipart.MultipartParser(io.BytesIO(whole(body)), boundary)
    return [(part.name, part.filename, part.content_type, part.raw) for part in parts]


def test_a_form_holds_text_and_files_in_order():
    file = attachment(b"\x00\r\n", b"--", filename="résumé.pdf", media_type="application/pdf")

    assert form_parts(("user", "Zoë"), ("file", file)) == [
        ("user", None, "text/plain", "Zoë".encode()),
        ("file", "résumé.pdf", "application/pdf", b"\x00\r\n--"),
    ]


def test_a_files_name_stays_text_in_a_form():
    file = attachment(b"hi", filename='a"; name="b\r\n\r\nc')

    [(name, _, _, data)] = form_parts(("file", file))

    assert (name, data) == ("file", b"hi")
