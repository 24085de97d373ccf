"""Opening listeners inside the sandbox's network, for a process that stays outside it."""

import ctypes
import fcntl
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from gateway.sandbox import NoSandbox, netlink
from gateway.sandbox.names import RESOLVER

_NS_GET_USERNS = 0xB701


@dataclass(frozen=True)
class Listeners:
    """Sockets of the sandbox's network. The command has no copy of them."""

    dns: socket.socket
    outbound: socket.socket  # every connection to an address that is not loopback
    forwarded: list[socket.socket]


def open_listeners(namespace: int, ports: Iterable[int]) -> Listeners:
    """A process cannot leave a user namespace, so a short-lived fork does the work."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours:
        with theirs:
            if not (pid := os.fork()):
                try:
                    _enter(namespace)
                    for each in _listen(ports):
                        socket.send_fds(theirs, [b"."], [each.fileno()])
                    theirs.send(b"done")
                except OSError as error:
                    theirs.send(str(error).encode())
                finally:
                    os._exit(0)
        found = []
        while (message := socket.recv_fds(ours, 1024, 1))[1]:
            found.append(socket.socket(fileno=message[1][0]))
    os.waitpid(pid, 0)
    if message[0] != b"done":
        raise NoSandbox(
            f"its network could not be set up ({message[0].decode()})",
            "The kernel needs nftables with NAT: the modules nft_chain_nat and nft_redir.",
        )
    return Listeners(found[0], found[1], found[2:])


def _enter(namespace: int) -> None:
    """Whoever made a user namespace has every capability in it, though the command has none."""
    libc = ctypes.CDLL(None, use_errno=True)
    for each in (fcntl.ioctl(namespace, _NS_GET_USERNS), namespace):
        if libc.setns(each, 0):
            raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")


def _listen(ports: Iterable[int]) -> list[socket.socket]:
    forwarded = []
    for port in ports:
        forwarded.append(socket.create_server(("127.0.0.1", port), backlog=1024))
        with suppress(OSError):  # a kernel without IPv6
            forwarded.append(socket.create_server(("::1", port), family=socket.AF_INET6))
    outbound = socket.create_server(("127.0.0.1", 0), backlog=1024)
    dns = socket.socket(type=socket.SOCK_DGRAM)
    dns.bind(("127.0.0.1", 0))
    netlink.route_all_to_loopback(RESOLVER)
    netlink.redirect(outbound.getsockname()[1], dns.getsockname()[1])
    return [dns, outbound, *forwarded]
