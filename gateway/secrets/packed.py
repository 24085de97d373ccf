"""Finding a value inside a reply's archives, where it cannot be overwritten.

No byte goes on while it may hold a part of a value. What cannot be opened goes on unsearched.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import BinaryIO

from gateway.archives.allowances import ByteAllowance
from gateway.archives.unpacker import Unpacker
from gateway.model.outcome import Outcome, Refusal
from gateway.secrets.mask import Mask, Stream
from gateway.util.time_slice import TimeSlice

_BATCH = 64 * 1024  # unpacked bytes, searched at once
_PACKED_VALUE = 64 * 1024  # bytes; no value takes more in an archive


class PackedSearch:
    """Looks for values in the files of a stream's archives."""

    def __init__(self, mask: Mask) -> None:
        self.found = False
        self._mask, self._allowance = mask, ByteAllowance(None)
        self.unpacker = Unpacker(self._allowance, pdfs=True)
        self._layers: list[tuple[Stream, bytearray]] = []  # each with what it has yet to search

    @property
    def undecided(self) -> int:
        """How many of the last bytes pushed may hold a part of a value."""
        lag, unfinished = self.unpacker.lag, self._layers[: self.unpacker.open]
        return lag + _PACKED_VALUE if lag or any(each.held for each, _ in unfinished) else 0

    def follow(self, mask: Mask) -> None:
        self._mask = mask
        for stream, _ in self._layers:
            stream.mask = mask

    def push(self, piece: bytes, *, ended: bool) -> None:
        self._allowance.earn(len(piece))
        self.unpacker.push(piece)
        if ended:
            self.unpacker.end()

    def step(self) -> bool:
        """False once a value is found, or all that was pushed has been searched."""
        if unpacked := self.unpacker.pull():
            depth, piece = unpacked
            if depth > len(self._layers):
                self._layers.append((Stream(self._mask, self._on_echo), bytearray()))
            self._layers[depth - 1][1].extend(piece)
        for stream, batch in self._layers:
            if len(batch) >= (_BATCH if unpacked else 1):
                stream.feed(bytes(batch))
                batch.clear()
        return bool(unpacked) and not self.found

    def _on_echo(self) -> None:
        self.found = True


def is_packed_in(file: BinaryIO, mask: Mask) -> bool:
    """Whether an archive in `file` holds a value. Blocks."""
    search, ended = PackedSearch(mask), False
    while not (search.found or ended):
        ended = not (piece := file.read(_BATCH))
        search.push(piece, ended=ended)
        while search.step():
            pass
    return search.found


async def _hold_freely(_size: int) -> None:
    pass


@dataclass(frozen=True, slots=True)
class Watch:
    """Who hears what the masking of one reply meets, and what it may take."""

    on_echo: Callable[[], None] = lambda: None
    on_unread: Callable[[], None] = lambda: None
    hold: Callable[[int], Awaitable[None]] = _hold_freely
    pause: Callable[[TimeSlice], Awaitable[None]] = TimeSlice.pause
    hold_windows: Callable[[int], None] = lambda _size: None
    on_withheld: Callable[[], None] = lambda: None
    latest: Callable[[], Mask] | None = None  # a stream may outlast a value


class MessageGate:
    """Masks a reply's messages, and keeps back their bytes while an archive may hold a value."""

    def __init__(
        self,
        mask: Mask,
        watch: Watch,
        unwrap: Callable[[bytes], bytes] | None = None,
        fitted: Callable[[Mask], Mask] = lambda mask: mask,
    ) -> None:
        """`unwrap` takes an archive's bytes out of pieces that have framing too.

        `fitted` makes of the latest mask what `mask` was made of the first.
        """
        self._watch, self._unwrap, self._fitted = watch, unwrap, fitted
        self._stream = Stream(mask, watch.on_echo)
        self._held, self._ended, self._released = b"", False, False
        self.search: PackedSearch | None = None  # from an archive to the end of its message

    def push(self, piece: bytes, *, ended: bool) -> None:
        """Take the next piece once `pull` has returned. It may have `ended` a message."""
        if latest := self._watch.latest:
            self._stream.mask = self._fitted(latest()) or self.mask
        self._held += self._stream.feed(piece)
        before = self._stream.before_archive
        if self._unwrap:
            before, piece = b"", self._unwrap(piece)
        if before is not None and not self.search:
            self.search, piece = PackedSearch(self.mask.distinctive), before + piece
        if self.search:
            self.search.follow(self.mask.distinctive)
            self.search.push(piece, ended=ended)
        if ended:
            self._held += self._stream.end()
        self._ended, self._released = ended, False

    @property
    def mask(self) -> Mask:
        return self._stream.mask

    @property
    def is_waiting(self) -> bool:
        return self._stream.is_waiting or bool(self._held and self.mask.all_foreign)

    def release(self) -> None:
        """Stop waiting for the end of a foreign value, but not for a block that is unsearched."""
        self._held += self._stream.release()
        self._released = self.mask.all_foreign and not (self.search and self.search.unpacker.lag)

    async def pull(self, turn: TimeSlice) -> bytes:
        """What may go on by now. Raises a Refusal for a value. Cancelling it loses nothing."""
        kept = 0
        if search := self.search:
            await self._run(search, turn)
            kept = 0 if self._ended or self._released else min(search.undecided, len(self._held))
            await self._watch.hold(0 if self._ended else search.unpacker.memory + kept)
            self.search = None if self._ended else search
        cut = len(self._held) - kept
        passed, self._held = self._held[:cut], self._held[cut:]
        return passed

    async def _run(self, search: PackedSearch, turn: TimeSlice) -> None:
        while not search.found:
            await self._watch.hold(search.unpacker.memory + len(self._held))
            if turn.expired():
                await self._watch.pause(turn)
            if not search.step():
                break
        if search.found:
            self._watch.on_withheld()
            raise in_an_archive()
        if search.unpacker.unread:
            self._watch.on_unread()


def in_an_archive() -> Refusal:
    return Refusal(
        Outcome.ERROR,
        "secret_in_archive",
        "The reply holds one of your operator's secrets inside an archive or a compressed "
        "document, where it cannot be masked. So the file is withheld.",
        "Keep the secret out of the site's files, and consider replacing it.",
        note="Asking again will not help. Tell your user, or ask the site for plain text.",
    )
