"""Which processes hold which TCP sockets, from Linux's /proc (proc(5)). Elsewhere, none do."""

import os
import socket
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

Endpoint = tuple[IPv4Address | IPv6Address, int]
_LISTEN = "0A"


def scope() -> str:
    """Process ids and loopback addresses mean the same to two processes that agree on this."""
    names = [socket.gethostname()]
    with suppress(OSError):
        names += [os.readlink(f"/proc/self/ns/{kind}") for kind in ("pid", "net")]
    return " ".join(names)


def children() -> dict[int, list[int]]:
    """Every process's children. This process is nobody's child, so no family includes it."""
    found, own = defaultdict(list), os.getpid()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", 0) as file:
            if pid != own:
                found[int(file.read(512).rpartition(b")")[2].split()[1])].append(pid)
    return found


def family(root: int, children: dict[int, list[int]]) -> list[int]:
    """`root` and its descendants."""
    found = [root]
    for pid in found:
        found += [child for child in children.get(pid, ()) if child not in found]
    return found


def holds(pids: Iterable[int], inode: int) -> bool:
    """Whether a socket is open in one of these processes."""
    link = f"socket:[{inode}]"
    for pid in pids:
        with suppress(OSError):  # it has ended, or is another user's
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{name}") == link:
                        return True
    return False


def listeners(port: int) -> list[tuple[IPv4Address | IPv6Address, int]]:
    """The address and inode of each socket that listens on `port`."""
    found = []
    for table in ("tcp", "tcp6"):
        for row in _rows(table):
            if row[3] != _LISTEN:  # the kernel lists them first, and the rest is slow to read
                break
            if row[1].endswith(f":{port:04X}"):
                found.append((_endpoint(row[1])[0], int(row[9])))
    return found


def connected(source: Endpoint, destination: Endpoint) -> int | None:
    """The inode of the socket at the `source` end of a connection within this machine."""
    for table in ("tcp", "tcp6") * 2:  # a read can skip a row while other sockets close
        for row in _rows(table):
            if row[1].endswith(f":{source[1]:04X}") and row[9] != "0":  # 0: closed already
                ends = _endpoint(row[1]), _endpoint(row[2])
                if ends == (source, destination):
                    return int(row[9])
    return None


def _rows(table: str) -> Iterator[list[str]]:
    with suppress(FileNotFoundError), open(f"/proc/net/{table}") as file:
        next(file)
        yield from map(str.split, file)


def _endpoint(text: str) -> Endpoint:
    digits, _, port = text.partition(":")
    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
    address = ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
    return getattr(address, "ipv4_mapped", None) or address, int(port, 16)
