"""Judging a body with no more reading than it needs: a quick look, or all of it."""

from gateway.model.outcome import Outcome, Refusal, Verdict
from gateway.model.shares import Lease
from gateway.net.codings import CodingError, Decoder, decode_html
from gateway.walls.classifier import Classifier, is_html
from gateway.walls.envelopes import block_in
from gateway.walls.prescan import Prescan, is_quick_to_skim
from gateway.walls.signatures import Head

_STEP, _SMALL = 16384, 8192
_UNCOUNTED = 256 * 1024  # bytes that are held however short memory is
_COPIES = 3  # of a page that is being judged: as sent, decoded, and as text
_BLANK = b"\xef\xbb\xbf \t\r\n"


class Sample:
    """Decodes and holds one body until it can be judged.

    With `to_end` it wants the rest of a page that is plainly content, which may end at a paywall.
    """

    def __init__(
        self,
        classifier: Classifier,
        head: Head,
        limit: int,
        to_end: bool = True,
        memory: Lease | None = None,
    ) -> None:
        self._classifier, self._memory = classifier, memory
        self._head = head
        self._room = limit  # for encoded bytes too, since they can decode to nothing
        self._type = head.headers.get("content-type")
        self._prescan = Prescan(self._type, classifier.max_text)
        self._to_end = to_end
        self._rest = bytearray()  # what follows a start that is plainly content, until it is read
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
        return len(self._prescan.body) + len(self._rest)

    async def add(self, data: bytes) -> None:
        """Take the next bytes as the site sent them, or b"" at the end."""
        if not data:
            self.whole, self.wants_more = self._decoder.complete, False
            return
        self._room -= len(data)
        self._decoder.push(data)
        try:
            while not self._has_enough and (piece := await self._decoder.pull()):
                if self.plainly_content:
                    self._rest += piece
                else:
                    self.plainly_content = self._prescan.add(piece)
                if self._memory and len(self) > _UNCOUNTED:
                    self._memory.take(_COPIES * len(piece), ratio=1)  # half is left for requests
        except (CodingError, Refusal):
            self._room = -1
        if self._may_stream and self._prescan.body[:1024].lstrip(_BLANK)[:1] not in b"<":
            self._room = -1
        self.wants_more = not (self._has_enough or self._decoder.overflowed or self._room < 0)

    @property
    def _has_enough(self) -> bool:
        return self.plainly_content and not self._to_end

    def has_a_message(self) -> bool:
        """Whether a client could use what has come: more than part of an object, or a block."""
        start = self._prescan.body.lstrip(_BLANK)
        if not start.startswith(b"{"):
            return bool(start)
        whole = start.count(b"{") <= start.count(b"}")
        return whole and not block_in(decode_html(bytes(start), self._type))

    def quick_verdict(self) -> Verdict | None:
        """The verdict, if it takes less time than handing the page to a thread would."""
        if len(self) <= _SMALL or (self.plainly_content and not self.whole):
            return self.verdict()
        if not is_quick_to_skim(self._rest):
            return None
        self._read_on()
        return self.verdict() if self._prescan.is_light and self.is_clear() else None

    def is_clear(self) -> bool:
        """Whether it needs no full reading."""
        if self._clear is None:
            self._clear = self._looks_clear()
        return self._clear

    def _looks_clear(self) -> bool:
        if not self.plainly_content:
            return not len(self) or self._prescan.has_no_notice()
        if not self.whole:
            return True
        self._read_on()
        return self._prescan.ends_as_content()

    def _read_on(self) -> None:
        self._prescan.read_on(self._rest)
        self._rest.clear()

    def is_final(self) -> bool:
        """Whether `verdict_on_whole` would only repeat the work."""
        if not self.whole:
            return False
        if not self.is_clear():
            return True
        spared = self.plainly_content and _may_be_spared(self._classifier, self._head)
        return spared and self._prescan.is_long_article

    def verdict(self) -> Verdict:
        if self.is_clear():
            return self._classifier.of_head(self._head)
        text = decode_html(bytes(self._prescan.body), self._type)
        return self._classifier.of_page(self._head, text, self.whole)


def _may_be_spared(classifier: Classifier, head: Head) -> bool:
    return is_html(head) and classifier.of_head(head).outcome is Outcome.OK


def verdict_on_whole(classifier: Classifier, head: Head, text: str) -> Verdict:
    """An article with no notice or demand in it is spared the full reading."""
    if _may_be_spared(classifier, head):
        glance = Prescan("text/html; charset=utf-8", classifier.max_text)
        if glance.is_whole_article(text.encode(errors="replace")):
            return classifier.of_head(head)
    return classifier.of_page(head, text)
