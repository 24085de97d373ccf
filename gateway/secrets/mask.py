"""Overwriting values with asterisks, in a text or a stream. Lengths never change."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property, partial

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from gateway.archives.readers import STARTS
from gateway.secrets.spellings import DISTINCTIVE, UNGUESSABLE, forms_of, secret_part

# The library uses SIMD for leftmost matches of so many strings, and is then ten times as fast.
_IN_A_SIEVE, _MOST_SIEVES = 64, 8
_search = partial(BytesAhoCorasick, implementation=Implementation.ContiguousNFA)  # a DFA is large
_sieve = partial(_search, matchkind=MatchKind.LeftmostFirst)
_archives_in = _sieve(STARTS).find_matches_as_indexes
_IN_A_START, _LONGEST_START = frozenset(b"".join(STARTS)), max(map(len, STARTS))


class Mask:
    """Finds a set of values in any spelling, and overwrites them.

    `foreign` values are sought where an agent may have written the text, so that whatever is
    masked or delayed confirms a guess. Only long ones count, and they do not shape the delay.
    """

    def __init__(self, values: Iterable[str], foreign: Iterable[str] = ()) -> None:
        self._values = values = set(values)
        self._foreign = {each for each in foreign if len(secret_part(each)) >= UNGUESSABLE}
        self._forms = forms = [form for value in values for form in forms_of(value)]
        forms += [form for value in self._foreign for form in forms_of(value, foreign=True)]
        # Only a form whose anchor is there is worth a closer look; nearly always there is none.
        self._anchored = [form for form in forms if form.anchor]
        self._unanchored = {form for form in forms if not form.anchor}
        self._anchors = anchors = [form.anchor[:32] for form in self._anchored]
        size = _IN_A_SIEVE if len(anchors) <= _IN_A_SIEVE * _MOST_SIEVES else len(anchors)
        self._sieves = [_sieve(anchors[n : n + size]) for n in range(0, len(anchors), size)]
        self._longest = max((form.longest for form in forms), default=0)
        self._alphabet = bytes({byte for form in forms for byte in form.alphabet})
        first = bytes({byte for form in forms for byte in form.first_bytes})
        self._starts = re.compile(b"[%b]" % re.escape(first or b"\0"))

    def __bool__(self) -> bool:
        return bool(self._forms)

    @property
    def all_foreign(self) -> bool:
        return not self._values

    def widened(self, other: "Mask") -> "Mask":
        """With the foreign values of `other` too. Itself, if that adds none."""
        foreign = other._foreign - self._values
        return Mask(self._values, foreign) if foreign else self

    @cached_property
    def own(self) -> "Mask":
        return Mask(self._values) if self._foreign else self

    @cached_property
    def distinctive(self) -> "Mask":
        """For binary data, where a short value could be any of its bytes."""
        long = {value for value in self._values if len(value) >= DISTINCTIVE}
        return self if long == self._values else Mask(long, self._foreign)

    @cached_property
    def with_cores(self) -> "Mask":
        """For git's deltas, which leave out the ends that a value shares with what it replaced."""
        return Mask(_with_cores(self._values), _with_cores(self._foreign))

    @cached_property
    def _every_anchor(self) -> BytesAhoCorasick:
        """A sieve misses an anchor that overlaps another."""
        return _search(self._anchors)

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        forms = self._unanchored
        if any(sieve.find_matches_as_indexes(data) for sieve in self._sieves):
            hits = self._every_anchor.find_matches_as_indexes(data, overlapping=True)
            forms = forms | {self._anchored[n] for n, _, _ in hits}
        return [match.span() for form in forms for match in form.pattern.finditer(data)]

    def text(self, text: str) -> str:
        data = text.encode("utf-8", "surrogatepass")
        spans = self.spans(data)
        return _overwrite(data, spans).decode("utf-8", "surrogatepass") if spans else text

    def undecided(self, data: bytes) -> int:
        """Where the end of `data` may turn out to be the start of a value; else its length."""
        if self._foreign:  # no value has a line break
            return max(data.rfind(b"\n") + 1, len(data) - 2 ** self._longest.bit_length())
        tail = data[-self._longest :]
        start = len(data) - len(tail) + len(tail.rstrip(self._alphabet))
        if start == len(data):
            return start
        for candidate in self._starts.finditer(data, start):
            at = candidate.start()
            for form in self._forms:
                if data[at] in form.first_bytes and form.runs_past(data, at):
                    return at
        return len(data)


class Stream:
    """Masks pieces as they come, and keeps back only what may be the start of a value."""

    def __init__(self, mask: Mask, on_echo: Callable[[], None] = lambda: None) -> None:
        self.mask, self._on_echo = mask, on_echo
        self.held = b""
        self._held_masked = b""  # it may overlap a value that was found already
        self._released = 0  # of those, how many have gone on even so
        self._tail = b""  # of what came so far, if an archive may start in it
        self.before_archive: bytes | None = None
        """Once a piece has an archive's start: the bytes just before that piece."""

    def feed(self, piece: bytes) -> bytes:
        data = self.held + piece
        shown = data if self._held_masked == self.held else self._held_masked + piece
        if spans := self.mask.spans(data):
            shown = _overwrite(shown, spans)
            self._on_echo()
        if self.before_archive is None and (
            _archives_in(data) or (self._tail and _archives_in(self._tail + piece[:_LONGEST_START]))
        ):
            self.before_archive = self._tail
        if piece and piece[-1] in _IN_A_START:
            self._tail = (self._tail + piece[-_LONGEST_START:])[-_LONGEST_START:]
        elif piece:
            self._tail = b""
        cut = self.mask.undecided(data)
        self.held, self._held_masked = data[cut:], shown[cut:]
        passed, self._released = shown[self._released : cut], max(0, self._released - cut)
        return passed

    @property
    def is_waiting(self) -> bool:
        return len(self.held) > self._released

    def release(self) -> bytes:
        """What waits only for a foreign value. If it starts one, the rest is still masked."""
        start = self._released
        self._released = max(start, self.mask.own.undecided(self.held))
        return self._held_masked[start : self._released]

    def end(self) -> bytes:
        rest, self.held, self._held_masked = self._held_masked[self._released :], b"", b""
        self._tail, self.before_archive, self._released = b"", None, 0
        return rest


def _with_cores(values: set[str]) -> set[str]:
    wholes = values | set(map(secret_part, values))  # Basic has its password in base64
    cores = (whole[len(whole) // 3 : -2] for whole in wholes)
    return values | {each for each in cores if len(each) >= UNGUESSABLE}


def _overwrite(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    masked = bytearray(data)
    for start, end in spans:
        masked[start:end] = b"*" * (end - start)
    return bytes(masked)
