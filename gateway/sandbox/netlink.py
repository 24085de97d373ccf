"""Routing and NAT for the sandbox's own network, asked of the kernel as `ip` and `nft` would.

Those programs are not everywhere, and starting them would take longer than all the rest.
"""

import os
import socket
import struct

_REQUEST, _ACK, _CREATE, _APPEND = 0x1, 0x4, 0x400, 0x800
_ROUTE, _NETFILTER = 0, 12
_LOOPBACK = 1  # the interface's index


def route_all_to_loopback(address: str) -> None:
    """`ip address add ADDRESS dev lo` and `ip route add local default dev lo`."""
    own = struct.pack("BBBBI", socket.AF_INET, 32, 0, 0, _LOOPBACK)
    local = struct.pack("8BI", socket.AF_INET, 0, 0, 0, 254, 3, 254, 2, 0)
    messages = [
        _message(20, own + _field(2, socket.inet_aton(address))),
        _message(24, local + _field(4, struct.pack("I", _LOOPBACK))),
    ]
    _ask(_ROUTE, b"".join(messages), len(messages))


def redirect(tcp_port: int, dns_port: int) -> None:
    """Send TCP and DNS for any address outside 127.0.0.0/8 to these loopback ports."""
    table, chain = _field(1, b"doorstep\0"), b"output\0"
    hook = _nest(4, _number(1, 3), _number(2, -100))  # output, at the priority of NAT
    outside = _payload(1, 16, 1) + _compare(b"\x7f", equal=False)  # the destination's first byte
    tcp, udp = (_payload(1, 9, 1) + _compare(bytes([protocol])) for protocol in (6, 17))
    dns = udp + _payload(2, 2, 2) + _compare(struct.pack("!H", 53))
    changes = [(0, table), (3, table + _field(3, chain) + hook + _field(7, b"nat\0"))]
    for match, port in ((tcp, tcp_port), (dns, dns_port)):
        changes.append((6, table + _field(2, chain) + _nest(4, outside, match, _redirect(port))))
    ipv4, batch = struct.pack("!BBH", 2, 0, 0), struct.pack("!BBH", 0, 0, 10)
    body = b"".join(_message(10 << 8 | kind, ipv4 + fields) for kind, fields in changes)
    _ask(_NETFILTER, _message(16, batch, 0) + body + _message(17, batch, 0), len(changes))


def _payload(header: int, offset: int, length: int) -> bytes:
    """Load bytes of the IP header (1), or of the one after it (2), into the first register."""
    fields = _number(1, 1), _number(2, header), _number(3, offset), _number(4, length)
    return _expression(b"payload", *fields)


def _compare(value: bytes, *, equal: bool = True) -> bytes:
    return _expression(b"cmp", _number(1, 1), _number(2, not equal), _nest(3, _field(1, value)))


def _redirect(port: int) -> bytes:
    value = _nest(2, _field(1, struct.pack("!H", port)))
    return _expression(b"immediate", _number(1, 1), value) + _expression(b"redir", _number(1, 1))


def _expression(name: bytes, *fields: bytes) -> bytes:
    return _nest(1, _field(1, name + b"\0"), _nest(2, *fields))


def _field(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _nest(kind: int, *fields: bytes) -> bytes:
    return _field(kind | 0x8000, b"".join(fields))


def _number(kind: int, value: int) -> bytes:
    return _field(kind, struct.pack("!i", value))


def _message(kind: int, body: bytes, flags: int = _ACK | _CREATE | _APPEND) -> bytes:
    return struct.pack("IHHII", 16 + len(body), kind, _REQUEST | flags, 0, 0) + body


def _ask(protocol: int, messages: bytes, answers: int) -> None:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as kernel:
        kernel.settimeout(10)
        kernel.send(messages)
        for _ in range(answers):
            if error := -struct.unpack_from("i", kernel.recv(8192), 16)[0]:
                raise OSError(error, os.strerror(error))
