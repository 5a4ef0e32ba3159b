"""Text is digested and indexed in pieces. Where they end must not change what is stored."""

import random
import re
import zlib

from adapter.model import pieces, transcript
from adapter.model.transcript import ThreadMessage
from adapter.store.queries import search

PIECES = ("<think>", "</think>", "<thi", "nk>", " ", "\n\u2003 ", "a", "Élan", "e\u0301", "灯", "x_y", "ß.")


def texts():
    chance = random.Random(1)
    return ("".join(chance.choices(PIECES, k=chance.randrange(14))) for _ in range(2000))


def test_a_digest_is_the_one_that_format_0002_stored(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_SIZE", 3)
    for text in texts():
        without_thoughts = re.sub(r"(?s)<think>.*?(?:</think>|\Z)", "", text)
        whole = f"\x02{text.strip()}\x03" + "".join(without_thoughts.split())
        messages = [ThreadMessage("user", text), ThreadMessage("assistant", text)]
        assert transcript.digest(messages) == zlib.crc32(whole.encode()), text


def test_no_word_is_cut_where_a_piece_ends(monkeypatch):
    wanted = {text: search.words(text) for text in texts()}
    monkeypatch.setattr(search, "_SCAN", 3)
    assert {text: search.words(text) for text in wanted} == wanted
