"""Overwriting values with asterisks, in a text or a stream. Lengths never change."""

import re
from collections.abc import Callable, Iterable

from ahocorasick_rs import BytesAhoCorasick

from gateway.secrets.spellings import DISTINCTIVE, forms_of


class Mask:
    """Finds a set of values in any spelling, and overwrites them."""

    def __init__(self, values: Iterable[str]) -> None:
        values = set(values)
        self.distinctive = all(len(value) >= DISTINCTIVE for value in values)
        self._forms = forms = [form for value in values for form in forms_of(value)]
        # One pass finds the forms that are worth a closer look; nearly always there are none.
        self._anchored = [form for form in forms if form.anchor]
        self._unanchored = {form for form in forms if not form.anchor}
        self._anchors = BytesAhoCorasick([form.anchor[:32] for form in self._anchored])
        self._longest = max((form.longest for form in forms), default=0)
        self._alphabet = bytes({byte for form in forms for byte in form.alphabet})
        first = bytes({byte for form in forms for byte in form.first_bytes})
        self._starts = re.compile(b"[%b]" % re.escape(first or b"\0"))

    def __bool__(self) -> bool:
        return bool(self._forms)

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        hits = self._anchors.find_matches_as_indexes(data, overlapping=True)
        if not hits and not self._unanchored:
            return []
        forms = self._unanchored | {self._anchored[hit[0]] for hit in hits}
        return [match.span() for form in forms for match in form.pattern.finditer(data)]

    def text(self, text: str) -> str:
        data = text.encode("utf-8", "surrogatepass")
        spans = self.spans(data)
        return _overwrite(data, spans).decode("utf-8", "surrogatepass") if spans else text

    def undecided(self, data: bytes) -> int:
        """Where the end of `data` may turn out to be the start of a value; else its length."""
        tail = data[-self._longest :]
        start = len(data) - len(tail) + len(tail.rstrip(self._alphabet))
        for candidate in self._starts.finditer(data, start):
            at = candidate.start()
            for form in self._forms:
                if data[at] in form.first_bytes and form.runs_past(data, at):
                    return at
        return len(data)


class Stream:
    """Masks pieces as they come, and keeps back only what may be the start of a value."""

    def __init__(self, mask: Mask, on_echo: Callable[[], None] = lambda: None) -> None:
        self._mask, self._on_echo = mask, on_echo
        self._held = b""
        self._held_masked = b""  # it may overlap a value that was found already

    def feed(self, piece: bytes) -> bytes:
        data, shown = self._held + piece, self._held_masked + piece
        if spans := self._mask.spans(data):
            shown = _overwrite(shown, spans)
            self._on_echo()
        cut = self._mask.undecided(data)
        self._held, self._held_masked = data[cut:], shown[cut:]
        return shown[:cut]

    def end(self) -> bytes:
        rest, self._held, self._held_masked = self._held_masked, b"", b""
        return rest


def _overwrite(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    masked = bytearray(data)
    for start, end in spans:
        masked[start:end] = b"*" * (end - start)
    return bytes(masked)
