"""Reading a reply's body through its mask."""

import asyncio

from gateway.model.body import Source
from gateway.model.outcome import Refusal
from gateway.secrets.messages import message_ends
from gateway.secrets.packed import MessageGate
from gateway.util.time_slice import TimeSlice


class MaskedBody:
    """All state changes between awaits, so a cancelled read loses nothing."""

    def __init__(self, source: Source, gate: MessageGate, media: str, step: int) -> None:
        self._source, self.gate = source, gate
        self._ends_a_message, self._ended = message_ends(media), False
        self._piece, self._at, self._step = b"", 0, step
        self._turn = TimeSlice()  # one for all the steps through a piece
        self.patience: float | None = None  # seconds for which an unfinished line waits
        self.salvages = False  # a cut releases the unfinished line
        self._cut: Refusal | None = None

    async def read(self) -> bytes:
        if not self._piece:
            self._turn = TimeSlice()
        due = None
        while not (passed := await self.gate.pull(self._turn)) and not self._ended:
            if not self._piece:
                if not due and self.patience and self.gate.is_waiting:
                    due = asyncio.get_running_loop().time() + self.patience
                if (piece := await self._next(due)) is None:
                    self.gate.release()
                    due = None
                    continue
                self._piece, self._at, self._ended, self._turn = piece, 0, not piece, TimeSlice()
            data = self._piece[self._at : self._at + self._step]
            self._at += len(data)
            if self._at == len(self._piece):
                self._piece = b""
            self.gate.push(data, ended=self._ended or self._ends_a_message(data))
        return passed

    async def _next(self, due: float | None) -> bytes | None:
        """None if what waits is to go on first."""
        if self._cut:
            raise self._cut
        try:
            return await (self._next_by(due) if due else self._source())
        except Refusal as cut:
            if not self.salvages:
                raise
            self._cut = cut
            return None

    async def _next_by(self, due: float) -> bytes | None:
        try:
            async with asyncio.timeout_at(due):
                return await self._source()
        except TimeoutError:
            return None
