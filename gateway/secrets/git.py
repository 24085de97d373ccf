"""How git's server sends objects. See gitprotocol-common(5), -pack(5) and -http(5)."""

import re
from collections.abc import Callable

from gateway.model.body import Source
from gateway.model.outcome import Refusal

CLONE = "application/x-git-upload-pack-result"
LOOSE_OBJECT = re.compile(r"/objects/[0-9a-f]{2}/[0-9a-f]{38,62}$")
PACK_FILE = re.compile(r"/objects/pack/[\w-]+\.pack$")
STEP = 64 * 1024  # bytes read between two looks at the clock, since a packet may have only four
_PACK_OF_ONE = b"PACK\0\0\0\2\0\0\0\1\x30"
_LENGTH = re.compile(rb"[0-9a-fA-F]{4}")
_HEAD = 4
_DATA, _ERROR = b"\1", b"\3"  # side bands


class Packets:
    """Cuts a stream into whole packets. Without side bands, the pack follows them bare."""

    def __init__(self) -> None:
        self.rest, self.bare = b"", False

    def feed(self, piece: bytes) -> list[bytes]:
        """Once the stream is `bare`, what remains of it is left in `rest`."""
        data, at, packets = self.rest + piece, 0, []
        while not self.bare and at + _HEAD <= len(data):
            if not (length := _LENGTH.match(data, at)):
                self.bare = True
            elif (end := at + max(_HEAD, int(length[0], 16))) <= len(data):
                packets.append(data[at:end])
                at = end
            else:
                break
        self.rest = data[at:]
        return packets

    def take_rest(self) -> bytes:
        rest, self.rest = self.rest, b""
        return rest

    def pack_in(self, piece: bytes) -> bytes:
        """The pack's bytes in `piece`."""
        given = len(_data_of(self.rest))
        found = [_data_of(each) for each in self.feed(piece)]
        return b"".join([*found, self.take_rest() if self.bare else _data_of(self.rest)])[given:]


def _data_of(packet: bytes) -> bytes:
    return packet[_HEAD + 1 :] if packet.startswith(_DATA, _HEAD) else b""


def as_a_pack() -> Callable[[bytes], bytes]:
    """For the pieces of a loose object, which the dumb protocol sends with no signature."""
    head = iter([_PACK_OF_ONE])
    return lambda piece: next(head, b"") + piece


def telling_refusals(source: Source) -> Source:
    """Gives whole packets, so that one with the reason for a cut can follow. git prints that."""
    packets, refused = Packets(), list[Refusal]()

    async def read() -> bytes:
        if refused:
            raise refused[0]
        try:
            while piece := await source():
                whole = packets.feed(piece)
                if passed := b"".join([*whole, packets.take_rest()] if packets.bare else whole):
                    return passed
        except Refusal as refusal:
            if packets.bare or refusal.reason != "secret_in_archive":
                raise
            refused.append(refusal)
            said = _ERROR + f"Doorstep: {refusal.detail} {refusal.mend}\n".encode()
            return b"%04x%b" % (_HEAD + len(said), said)
        return packets.take_rest()

    return read
