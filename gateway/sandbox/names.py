"""The sandbox's DNS. It asks nobody: each name gets a stand-in address that leads to the relay."""

import re
import struct
from ipaddress import IPv4Address, IPv4Network

_STAND_INS = IPv4Network("198.18.0.0/15")  # RFC 2544: never routed, and the guard refuses it
RESOLVER = str(_STAND_INS[1])
_LABEL = re.compile(rb"[\w-]{1,63}")
_A, _SERVER_FAILURE, _NO_SUCH_NAME = b"\0\1\0\1", 2, 3


class Names:
    """Gives out stand-in addresses, and remembers whose they are."""

    def __init__(self) -> None:
        self._addresses: dict[str, IPv4Address] = {}
        self._names: dict[str, str] = {}

    def host_at(self, address: str) -> str:
        return self._names.get(address, address)

    def answer(self, query: bytes) -> bytes | None:
        """The reply to a query (RFC 1035, 4.1), or None if it is not one."""
        labels, at = [], 12
        while at < len(query) and (length := query[at]):
            labels.append(query[at + 1 : at + 1 + length])
            at += 1 + length
        if len(query) < at + 5 or query[2] & 0xF8 or query[4:6] != b"\0\1":
            return None
        code, record = 0, b""
        if not labels or at > 12 + 254 or not all(map(_LABEL.fullmatch, labels)):
            code = _NO_SUCH_NAME
        elif query[at + 1 : at + 5] == _A:
            if address := self._address_of(b".".join(labels).decode().lower()):
                record = b"\xc0\x0c" + _A + struct.pack("!IH", 3600, 4) + address.packed
            else:
                code = _SERVER_FAILURE
        head = struct.pack("!5H", 0x8580 | code, 1, bool(record), 0, 0)
        return query[:2] + head + query[12 : at + 5] + record

    def _address_of(self, name: str) -> IPv4Address | None:
        if name == "localhost" or name.endswith(".localhost"):  # RFC 6761, 6.3
            return IPv4Address("127.0.0.1")
        if (
            name not in self._addresses
            and (index := len(self._names) + 2) < _STAND_INS.num_addresses
        ):
            self._addresses[name] = address = _STAND_INS[index]
            self._names[str(address)] = name
        return self._addresses.get(name)
