"""Searching a body as it arrives, in slices, so that other traffic keeps its turn."""

import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable

from gateway.archives.allowances import AgentShare, ByteAllowance
from gateway.archives.readers import holds_an_archive
from gateway.archives.unpacker import Unpacker
from gateway.known_keys.formats import Format
from gateway.known_keys.search import TELLING, Key, keys_in, may_end_in_a_key
from gateway.model.trace import Trace
from gateway.net.codings import CodingError, Decoder
from gateway.util.time_slice import TimeSlice

Judge = Callable[[list[Key]], Awaitable[None]]
"""Raises unless the keys may leave."""

SLICE = 8 * 1024
MOST_HELD = 1024 * 1024  # bytes kept from a site while a scanner is undecided
_MOST_KEYS = 100  # of one kind; any more would change no decision
_CONTEXT = 256  # bytes before a secret, which hold its prefix and what may excuse it
_SLACK = 64  # the place of an encoded key is known only so well
_OPENING = 4096  # unpacked bytes, by which an approval knows the body again
UNSEARCHED = Format("unsearched", (), "")
"""Stands for any key in what could not be opened, or unpacked within the limits."""


class _Layer:
    """A body's bytes, or the contents of the archives in the layer above."""

    def __init__(self) -> None:
        self._plain, self._at = b"", 0

    @property
    def has_a_slice(self) -> bool:
        return len(self._plain) - self._at > SLICE + TELLING

    @property
    def undecided(self) -> bool:
        return may_end_in_a_key(self._plain)

    def add(self, piece: bytes) -> None:
        behind = max(0, self._at - _CONTEXT)
        self._plain, self._at = self._plain[behind:] + piece, self._at - behind

    def search(self) -> list[Key]:
        """Each key counts in the slice where it starts, so that none is seen cut short."""
        stop = self._at + SLICE if self.has_a_slice else len(self._plain)
        begin = max(0, self._at - _CONTEXT)
        window = self._plain[begin : stop + TELLING]
        keys = keys_in(window, max(0, self._at - begin - _SLACK), stop - begin)
        self._at = max(self._at, min(stop, len(self._plain) - TELLING))
        return keys


class Scanner:
    """Finds the keys in one body's first `limit` bytes, and in as many more from its archives.

    With no limit, what unpacks too far or cannot be opened counts as a key.
    Cancelling `run` loses nothing.
    """

    def __init__(
        self, coding: str, limit: int | None, share: AgentShare | None = None, unpacks: bool = True
    ) -> None:
        self.keys: dict[tuple[str, bool], Key] = {}
        self.unread = False  # some of the body was over the limit, or could not be unpacked
        self._limit, self._share, self._unpacks = limit, share or AgentShare(), unpacks
        self._room, self._room_unpacked = ByteAllowance(limit), ByteAllowance(limit)
        self._decoder, self._layers = None, [_Layer()]
        self._unpacker = Unpacker(self._room_unpacked)
        self._counts: Counter[tuple[str, bool]] = Counter()
        self._judged, self._opening, self._ending = 0, b"", False
        try:
            self._decoder = Decoder(coding, limit and limit + 1) if coding else None
        except CodingError:
            self.unread = True  # its bytes are searched as they are
        self._may_be_wide = "zstd" in coding.lower()  # a site may allow a window that we refuse
        # A server may ignore the coding, or read on past its end.
        self._raw = Scanner("", limit, share, unpacks=False) if self._decoder else None

    @property
    def done(self) -> bool:
        return self._room.left <= 0

    @property
    def undecided(self) -> bool:
        """What has been pushed may end within a key."""
        return not self.done and any(layer.undecided for layer in self._unfinished())

    def push(self, piece: bytes) -> None:
        if self._raw:
            self._raw.push(piece)
        if self.done:
            if piece:
                self._give_up()
            return
        self._room.earn(len(piece))
        self._room_unpacked.earn(len(piece))
        if self._decoder:
            self._decoder.push(piece)
        elif not self._raw:
            self._add(piece)

    def end(self) -> None:
        """All of the body has been pushed."""
        self._ending = True

    async def run(self, *, to_the_end: bool) -> None:
        """Search what has been pushed. Unless `to_the_end`, leave an end that is undecided."""
        if self._raw:
            await self._raw.run(to_the_end=True)
            self.keys.update(self._raw.keys)
        turn = TimeSlice()
        while self._step() or await self._decode() or self._close():
            decoding = self._decoder.memory if self._decoder else 0
            self._share.hold(decoding + self._unpacker.memory)
            if turn.expired():
                await self._share.pause(turn)
        unfinished = [] if to_the_end or self.done else self._unfinished()
        for layer in self._layers:
            if not (layer in unfinished and layer.undecided):
                self._search(layer)

    async def check(self, judge: Judge, trace: Trace, *, to_the_end: bool) -> None:
        """`run`, and have the keys judged that have not passed yet."""
        await self.run(to_the_end=to_the_end)
        self.note(trace)
        if len(self.keys) > self._judged:
            await judge(list(self.keys.values())[self._judged :])
            self._judged = len(self.keys)

    def note(self, trace: Trace) -> None:
        if self.unread:
            trace.note("leak_scan", "part of the body was not searched")

    def _unfinished(self) -> list[_Layer]:
        """The layers whose last file may go on."""
        return self._layers[: self._unpacker.open + 1]

    def _step(self) -> bool:
        """Searching goes before unpacking, so that no layer holds much more than a slice."""
        for layer in self._layers:
            if layer.has_a_slice:
                self._search(layer)
                return True
        if not (unpacked := self._unpacker.pull()):
            return False
        self._put(*unpacked)
        self.unread = self.unread or self._unpacker.unread
        if self._unpacker.sealed or self._unpacker.exceeded:
            self._give_up()
        return True

    def _search(self, layer: _Layer) -> None:
        filed = layer is not self._layers[0]
        for key in layer.search():
            if key.example and filed:  # ordinary repositories quote these
                continue
            kind = key.format.name, filed
            if (key.digest, filed) not in self.keys and self._counts[kind] < _MOST_KEYS:
                self.keys[key.digest, filed] = key._replace(filed=filed)
                self._counts[kind] += 1

    async def _decode(self) -> bool:
        if not self._decoder or self._room.left < 0:
            return False
        try:
            piece = await self._decoder.pull()
        except CodingError:
            self.unread, self._decoder = True, None
            if self._may_be_wide:
                self._give_up()
            return False
        self._add(piece)
        return bool(piece)

    def _close(self) -> bool:
        """Once the decoder has given all, the last archive ends too."""
        if ending := self._ending:
            self._ending = False
            self._unpacker.end()
        return ending

    def _add(self, piece: bytes) -> None:
        self._put(0, fits := self._room.spend(piece))
        if self._unpacks:
            self._unpacker.push(fits)
        if len(fits) < len(piece):
            self._give_up()

    def _give_up(self) -> None:
        self.unread = True
        place = UNSEARCHED.name, False
        if not self._limit and place not in self.keys:  # with one, the operator lets the rest pass
            digest = self._unpacker.sealed or hashlib.sha256(self._opening).hexdigest()
            self.keys[place] = Key(UNSEARCHED, digest, "")

    def _put(self, depth: int, piece: bytes) -> None:
        if not piece:
            return
        if depth == len(self._layers):
            self._layers.append(_Layer())
        self._layers[depth].add(piece)
        if depth == (0 if self._raw else 1):  # one layer, or the pieces' sizes would matter
            self._opening += piece[: _OPENING - len(self._opening)]


async def scan(
    data: bytes,
    limit: int | None,
    coding: str = "",
    trace: Trace | None = None,
    share: AgentShare | None = None,
) -> list[Key]:
    """The keys in a body that is all in hand."""
    if len(data) <= SLICE and not coding and not holds_an_archive(data):
        return keys_in(data)
    scanner = Scanner(coding, limit, share)
    scanner.push(data)
    scanner.end()
    await scanner.run(to_the_end=True)
    if trace:
        scanner.note(trace)
    return list(scanner.keys.values())


async def scan_head(data: bytes, limit: int | None) -> list[Key]:
    """Every request has one, so a head of the usual size is not looked at for archives."""
    return keys_in(data) if len(data) <= SLICE else await scan(data, limit)
