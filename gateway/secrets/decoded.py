"""Undoing a reply's content coding, so that it can be masked."""

from collections.abc import Callable, Collection

from gateway.model.message import Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.net.codings import CodingError, Decoder

DAMAGED, UNFINISHED = "bad_reply", "body_cut_short"


class CodingFault(Refusal):
    """The bytes came, but are `DAMAGED` or `UNFINISHED`."""


class DecodedBody:
    """Cancelling a read loses nothing. A `forgiven` fault ends the body instead of cutting it."""

    def __init__(
        self, reply: Reply, decoder: Decoder, hold: Callable[[int], None], forgiven: Collection[str]
    ) -> None:
        self._reply, self._source, self._decoder = reply, reply.source, decoder
        self._hold, self._forgiven = hold, forgiven
        self._gave = False

    async def read(self) -> bytes:
        decoder = self._decoder
        try:
            while not (piece := await decoder.pull()) and (data := await self._source()):
                decoder.push(data)
        except CodingError as error:
            return self._end(DAMAGED, str(error))
        self._hold(decoder.memory)
        if piece or decoder.complete:
            self._gave = True
            return piece
        return self._end(UNFINISHED, "The reply was cut short.")

    def _end(self, reason: str, detail: str) -> bytes:
        # With no content at all, it may as well be damaged.
        if (reason if self._gave else DAMAGED) not in self._forgiven:
            raise CodingFault(Outcome.ERROR, reason, detail) from None
        self._reply.framed = False  # so that no copy is taken for whole
        return b""
