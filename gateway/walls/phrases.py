"""The phrase lists in data/phrases/, and the one search that finds them all.

A file is a topic. Its `says` are statements to the visitor, and so is one of its `subjects`
with one of its `predicates` soon after, or one of `one` with one of `other` in either order. Its
`titles` count as a whole title or heading, and its `labels` as that and with support. Its `words`
are labels that are telling anywhere on a bare page. Its `hints` are the support: they mean nothing
alone.
"""

import itertools
import re
import tomllib
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from string import Template
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

_GAP = 60  # the most characters between a subject and its predicate
_FOLLOWS = {"predicates": "subjects", "one": "other", "other": "one"}
_PARTS = {*_FOLLOWS, *_FOLLOWS.values()}
PLAIN_WORDS = ("absent", "fault", "reserved")  # topics that say plainly what is the matter
_TELLING_HINTS = ("paywall", *PLAIN_WORDS)
_ALREADY_NORMAL = re.compile("(?!.*can not)[a-z0-9]++(?: [a-z0-9]++)*+")
_CHOICE = re.compile(r"\(([^()]*)\)")
_ACCENT = re.compile("[\u0300-\u036f\u064b-\u065f\u00ad\u200b-\u200f]")
# Each choice begins with a letter, which lets the search skip ahead.
_CONTRACTION = re.compile(r"(?:can(?<!\wcan)(?:'t| not)|won(?<!\wwon)'t|n't|'(?:re|ve|m|ll))\b")
_TYPOGRAPHY = (("’", "'"), *((mark, " ") for mark in "\xa0‘“”–—…©®·•»›"))
_STRUCK = {"ı": "i", "ł": "l", "ø": "o", "đ": "d"}  # Unicode does not take these apart
_SPELLED_OUT = {"ca": "cannot", "wo": "will not", "re": " are", "ve": " have"}
_SPELLED_OUT |= {"m": " am", "ll": " will"}
_PUNCTUATION = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_OTHER_PUNCTUATION = re.compile(r"[^\x00-\x7f\w]")
# Thai, kana, Han and Hangul, where a phrase need not start or end at a space.
UNSPACED = re.compile("[\u0e00-\u0e7f\u1100-\u11ff\u3040-\u9fff]")


class Phrase(NamedTuple):
    """One entry of a phrase list."""

    topic: str
    kind: str
    text: str


Found = tuple[Phrase, int, int]  # with its start and end


def normal(text: str) -> str:
    """`text` without case, accents, contractions or punctuation, and with a space at each end."""
    if not text.isascii():  # most often for these alone, which spares it the slow steps
        for mark, instead in _TYPOGRAPHY:
            text = text.replace(mark, instead)
    text = text.casefold()
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
        for letter, instead in _STRUCK.items():
            text = text.replace(letter, instead)
    if "'" in text or "can not" in text:
        text = _CONTRACTION.sub(lambda m: _spelled_out(m[0]), text)
    if not text.isascii():
        text = _OTHER_PUNCTUATION.sub(" ", text)
    return b" ".join([b"", *text.encode().translate(_PUNCTUATION).split(), b""]).decode()


def _spelled_out(short: str) -> str:
    return _SPELLED_OUT.get(short.lstrip("'")[:2], " not")


def needle(phrase: str) -> str:
    """What to look for in normal text. A final `*` lets the last word go on."""
    if _ALREADY_NORMAL.fullmatch(phrase):  # most of the shipped ones, which load at start
        return f" {phrase} "
    text = normal(phrase)
    if phrase.endswith("*") or UNSPACED.search(text[-3:]):
        text = text.rstrip()
    return text.lstrip() if UNSPACED.match(text[1:]) else text


def expand(entries: str) -> Iterator[str]:
    """Each phrase of a list such as `access (is|) denied; forbidden`."""
    for entry in entries.replace("\n", ";").split(";"):
        parts = _CHOICE.split(entry.strip())
        if parts != [""]:
            choices = (part.split("|") if n % 2 else [part] for n, part in enumerate(parts))
            yield from (" ".join("".join(one).split()) for one in itertools.product(*choices))


def _lists(file: Traversable) -> dict[str, str]:
    tables = tomllib.loads(file.read_text("utf-8"))
    return {name: ";".join(languages.values()) for name, languages in tables.items()}


def _shipped() -> Iterator[Phrase]:
    data = files(__package__) / "data"
    shared = _lists(data / "words.toml")
    for file in sorted((data / "phrases").iterdir(), key=str):
        topic = file.name.removesuffix(".toml")
        for kind, entries in _lists(file).items():
            texts = expand(Template(entries).substitute(shared))
            yield from (Phrase(topic, kind, text) for text in texts)


class Phrasebook:
    """Every phrase list, as one search."""

    def __init__(self) -> None:
        # One block of text: as objects the phrases took 9 MB, and few are ever found.
        self._rows, self._starts, self._telling = bytearray(), array("I", [0]), list[bool]()
        self._search = AhoCorasick(map(self._keep, _shipped()), store_patterns=False)
        self._phrase = lru_cache(4096)(self._read)

    def _keep(self, phrase: Phrase) -> str:
        self._rows += "\t".join(phrase).encode()
        self._starts.append(len(self._rows))
        self._telling.append(_tells(phrase))
        return needle(phrase.text)

    def _read(self, n: int) -> Phrase:
        return Phrase(*self._rows[self._starts[n] : self._starts[n + 1]].decode().split("\t"))

    def find(self, text: str) -> list[Found]:
        """Every phrase in normal `text`, in the order of their ends."""
        found = self._search.find_matches_as_indexes(text, overlapping=True)
        if not found:
            return []
        return list(_joined([(self._phrase(n), a, b) for n, a, b in found]))

    def topics_stated(self, text: str) -> set[str]:
        """The topics of the statements, and of the longer titles, in normal `text`."""
        found = self._search.find_matches_as_indexes(text, overlapping=True)
        stated = [(self._phrase(n), a, b) for n, a, b in found if self._telling[n]]
        return {one.topic for one, _, _ in _joined(stated)}


def _tells(phrase: Phrase) -> bool:
    if phrase.kind == "titles":  # one word, such as "forbidden", is too common to mean anything
        return " " in phrase.text or not phrase.text.isascii()
    return phrase.kind == "says" or phrase.kind in _PARTS or phrase.topic in _TELLING_HINTS


def _joined(found: Iterable[Found]) -> Iterator[Found]:
    """Makes one statement of a subject and what is soon said of it."""
    begun: dict[tuple[str, str], Found] = {}
    for one in found:
        (topic, kind, text), start, end = one
        if kind not in _PARTS:
            yield one
            continue
        if first := begun.get((topic, _FOLLOWS.get(kind, ""))):
            subject, since, until = first
            if -1 <= start - until <= _GAP:
                yield Phrase(topic, "says", f"{subject.text} … {text}"), since, end
        known = begun.get((topic, kind))  # "your access to this site" starts at "your"
        joins = known and start - known[2] <= 3
        begun[topic, kind] = (one[0], min(known[1], start), end) if known and joins else one


@cache
def phrasebook() -> Phrasebook:
    return Phrasebook()
