"""A seccomp filter for the ways out that no namespace covers."""

import errno
import platform
import socket
import struct

from gateway.sandbox import NoSandbox

_MACHINES = ("x86_64", "aarch64")
_NUMBERS = {
    "architecture": (0xC000003E, 0xC00000B7),
    "ioctl": (16, 29),
    "socket": (41, 198),
    "clone": (56, 220),
    "kill": (62, 129),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "unshare": (272, 97),
    "setns": (308, 268),
    "io_uring_setup": (425, 425),
    "clone3": (435, 435),
}
_NEW_MOUNTS = 0x00020000
_MAY_UNSHARE = 0x7E040680  # every namespace but that one, and a process's own tables
_X32 = 0x40000000
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, 16)  # the last is netlink

# Offsets in `struct seccomp_data`. An argument's low half is all that these calls read.
_CALL, _ARCHITECTURE, _FIRST, _SECOND = 0, 4, 16, 24
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
Program = list[bytes]


def _step(code: int, value: int, skip_if: int = 0, skip_unless: int = 0) -> Program:
    return [struct.pack("HBBI", code, skip_if, skip_unless, value)]


def _when(value: int, then: Program, test: int = _IF_EQUAL) -> Program:
    return _step(test, value, 0, len(then)) + then


def _fail(error: int) -> Program:
    return _step(_RETURN, 0x00050000 | error)


def _by_argument(offset: int, values: tuple[int, ...], then: Program, other: Program) -> Program:
    return _step(_LOAD, offset) + [step for each in values for step in _when(each, then)] + other


def _by_flags(flags: int, then: Program, other: Program) -> Program:
    return _step(_LOAD, _FIRST) + _when(flags, then, _IF_ANY) + other


def seccomp_filter(*, signals_scoped: bool) -> bytes:
    if (machine := platform.machine()) not in _MACHINES:
        raise NoSandbox(f"it is not written for {machine}", "Use x86-64 or 64-bit Arm.")
    number = {name: each[_MACHINES.index(machine)] for name, each in _NUMBERS.items()}
    allow, refuse, absent = _step(_RETURN, 0x7FFF0000), _fail(errno.EPERM), _fail(errno.ENOSYS)
    rules = {
        # Keystrokes pushed into the terminal would be read by the user's shell.
        number["ioctl"]: _by_argument(_SECOND, (_TIOCSTI, _TIOCLINUX), refuse, allow),
        # Other families, such as vsock, are not held by a network namespace.
        number["socket"]: _by_argument(_FIRST, _FAMILIES, allow, _fail(errno.EAFNOSUPPORT)),
        number["io_uring_setup"]: absent,  # it makes sockets unseen by this filter
        # The user's keyrings, and the helpers that the kernel starts outside to fill them.
        **{number[name]: absent for name in ("add_key", "request_key", "keyctl")},
        # From another mount namespace, what is pinned here could be renamed. Chromium needs none.
        number["clone"]: _by_flags(_NEW_MOUNTS, refuse, allow),
        number["unshare"]: _by_flags(0xFFFFFFFF & ~_MAY_UNSHARE, refuse, allow),
        number["setns"]: refuse,
        number["clone3"]: absent,  # its flags cannot be read here, and callers fall back to clone
    }
    if not signals_scoped:  # the process group has members outside
        rules[number["kill"]] = _by_argument(_FIRST, (0,), refuse, allow)
    calls = _step(_LOAD, _CALL) + _when(_X32, absent, _IF_AT_LEAST)
    for call, rule in rules.items():
        calls += _when(call, rule)
    native = _when(number["architecture"], calls + allow)
    return b"".join(_step(_LOAD, _ARCHITECTURE) + native + absent)
