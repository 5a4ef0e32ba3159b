"""Matches a message with the known phrases. A yes must be the whole message, while a no need only open it."""

import functools
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources

from adapter.model.events import Pause
from adapter.model.turn import Answer

Phrase = tuple[str, ...]
Phrases = frozenset[Phrase]
# A longer message is no plain yes, and a no would have come by then.
OPENING_CHARACTERS = 400
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: each character is a word
_SILENT = re.compile("['’‘`´ʼ\u064b-\u0652\u200b-\u200f\ufe0f\ufeff\U0001f3fb-\U0001f3ff]")
_LATIN_ACCENTS = re.compile("(?<=[a-zа-я])[\u0300-\u036f]+")
_LETTERS = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0980-\u09ff])+"
_WORD = re.compile(rf"{_LETTERS}(?:-{_LETTERS})*|\S")
_DOCUMENT_ENDS = ("\n</context>\n", "\n</attached_files>\n")  # Open WebUI's
_SEPARATORS = frozenset('.,;:!¡-–—()[]"“”„«»*_~。、「」،।')


@dataclass(frozen=True, slots=True)
class _Known:
    yes: Phrases
    no: Phrases
    polite: Phrases
    lead_in: Phrases


class YesOrNo:
    """The phrases of the commonest languages, with an agent's own."""

    def __init__(self, yes_words: Iterable[str] = (), no_words: Iterable[str] = ()) -> None:
        self._own_yes, self._own_no = _phrases(yes_words), _phrases(no_words)

    def answers(self, pauses: Iterable[Pause], message: str) -> tuple[Answer, ...]:
        """The message as the answer to each of the pauses."""
        if not (waiting := list(pauses)):
            return ()
        approve, is_bare = self._read(message.strip())
        if approve is None and (own_words := _after_documents(message)):
            approve, is_bare = self._read(own_words)
        return tuple(Answer(pause, approve, message, approve is not None, is_bare) for pause in waiting)

    def _read(self, message: str) -> tuple[bool | None, bool]:
        """The decision, and whether the message says nothing else."""
        known, words = _known(), _words(message[:OPENING_CHARACTERS])
        yes, no = known.yes | self._own_yes, (known.no - self._own_yes) | self._own_no
        around = known.polite | known.lead_in
        is_whole = len(message) <= OPENING_CHARACTERS
        if is_whole and len(words) in _past(words, known.polite - no, yes - no, (yes | known.polite) - no):
            return True, True
        if _past(words, around | yes, no, frozenset()):
            return False, is_whole and len(words) in _past(words, around, no, known.polite)
        return None, False


def _after_documents(message: str) -> str:
    """What follows the documents that a chat UI has put before a person's words, if it has."""
    ends = (at + len(tag) for tag in _DOCUMENT_ENDS if (at := message.rfind(tag)) >= 0)
    return message[max(ends, default=len(message)) :].strip()


def _past(words: Phrase, before: Phrases, wanted: Phrases, after: Phrases) -> set[int]:
    """How far the words can be read as any phrases of `before`, one that is `wanted`, and any of `after`."""
    return _reach(words, _ends(words, _reach(words, {0}, before), wanted), after)


def _ends(words: Phrase, starts: set[int], phrases: Phrases) -> set[int]:
    """Where each of the phrases ends that begins at one of the starts."""
    longest = max(map(len, phrases), default=0)
    return {
        end
        for start in starts
        for end in range(start + 1, min(start + longest, len(words)) + 1)
        if words[start:end] in phrases
    }


def _reach(words: Phrase, starts: set[int], phrases: Phrases) -> set[int]:
    """Every place to which a run of the phrases leads from the starts, with the starts."""
    reached, last = set(starts), starts
    while last := _ends(words, last, phrases) - reached:
        reached |= last
    return reached


def _words(text: str) -> Phrase:
    """The text's words without case, accents or punctuation. A question mark counts: "yes?" is no yes."""
    plain = unicodedata.normalize("NFKD", _SILENT.sub("", text)).casefold()
    return tuple(word for word in _WORD.findall(_LATIN_ACCENTS.sub("", plain)) if word not in _SEPARATORS)


def _phrases(texts: Iterable[str]) -> Phrases:
    return frozenset(filter(None, map(_words, texts)))


@functools.cache
def _known() -> _Known:
    languages = tomllib.loads(resources.files(__package__).joinpath("phrases.toml").read_text("utf-8"))

    def of(kind: str) -> Phrases:
        return _phrases(text for each in languages.values() for text in each.get(kind, "").split(","))

    return _Known(of("yes"), of("no"), of("polite"), of("lead_in"))
