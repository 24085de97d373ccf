"""Judging a body with no more reading than it needs: its bounded start, or all of it."""

from gateway.model.outcome import Outcome, Verdict
from gateway.net.codings import CodingError, Decoder, decode_html
from gateway.walls.classifier import Classifier, is_html
from gateway.walls.envelopes import block_in
from gateway.walls.prescan import Prescan
from gateway.walls.signatures import Head

_STEP, _SMALL = 16384, 8192
_BLANK = b"\xef\xbb\xbf \t\r\n"


class Sample:
    """Decodes and holds the start of one body until it can be judged."""

    def __init__(self, classifier: Classifier, head: Head, limit: int) -> None:
        self._classifier = classifier
        self._head = head
        self._room = limit  # for encoded bytes too, since they can decode to nothing
        self._type = head.headers.get("content-type")
        self._prescan = Prescan(self._type, classifier.max_text)
        self.whole = False
        self._clear: bool | None = None
        # With neither a type nor a length it may be a stream, and is held only if it is markup.
        self._may_stream = not self._type and "content-length" not in head.headers
        self.plainly_content = False
        self.wants_more = True
        try:
            self._decoder = Decoder(head.headers.get("content-encoding", ""), limit, _STEP)
        except CodingError:
            self.wants_more = False

    def __len__(self) -> int:
        return len(self._prescan.body)

    async def add(self, data: bytes) -> None:
        """Take the next bytes as the site sent them, or b"" at the end."""
        if not data:
            self.whole, self.wants_more = self._decoder.complete, False
            return
        self._room -= len(data)
        self._decoder.push(data)
        try:
            while not self.plainly_content and (piece := await self._decoder.pull()):
                self.plainly_content = self._prescan.add(piece)
        except CodingError:
            self._room = -1
        if self._may_stream and self._prescan.body[:1024].lstrip(_BLANK)[:1] not in b"<":
            self._room = -1
        self.wants_more = not (self.plainly_content or self._decoder.overflowed or self._room < 0)

    def has_a_message(self) -> bool:
        """Whether a client could use what has come: more than part of an object, or a block."""
        start = self._prescan.body.lstrip(_BLANK)
        if not start.startswith(b"{"):
            return bool(start)
        whole = start.count(b"{") <= start.count(b"}")
        return whole and not block_in(decode_html(bytes(start), self._type))

    def quick_verdict(self) -> Verdict | None:
        """The verdict, if it takes less time than handing the page to a thread would."""
        quick = self.plainly_content or len(self) <= _SMALL
        return self.verdict() if quick or (self._prescan.is_light and self.is_clear()) else None

    def is_clear(self) -> bool:
        """Whether it needs no full reading."""
        if self._clear is None:
            self._clear = self.plainly_content or not len(self) or self._prescan.has_no_notice()
        return self._clear

    def verdict(self) -> Verdict:
        if self.is_clear():
            return self._classifier.of_head(self._head)
        text = decode_html(bytes(self._prescan.body), self._type)
        return self._classifier.of_page(self._head, text, self.whole)


def verdict_on_whole(classifier: Classifier, head: Head, text: str) -> Verdict:
    """An article with no notice or demand in it is spared the full reading."""
    by_head = classifier.of_head(head)
    if by_head.outcome is Outcome.OK and is_html(head):
        glance = Prescan("text/html; charset=utf-8", classifier.max_text)
        if glance.is_whole_article(text.encode(errors="replace")):
            return by_head
    return classifier.of_page(head, text)
