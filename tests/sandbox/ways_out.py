"""Run in a sandbox: tries each way out against what the test made, and prints which were open."""

import ctypes
import errno
import json
import os
import platform
import socket
import subprocess
import sys
from pathlib import Path

given = json.loads(sys.argv[1])
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
assert os.readlink("/proc/self/ns/net") != given["network"], "not in a sandbox"


def connect(family, address, kind=socket.SOCK_STREAM):
    with socket.socket(family, kind) as sock:
        sock.settimeout(10)
        sock.connect(address)
        if kind == socket.SOCK_DGRAM:
            sock.send(b"out")
            if family == socket.AF_INET:
                sock.recv(1)


def call(number, *args):
    """Made with arguments that are not valid, so only whether the call exists is learnt."""
    ctypes.CDLL(None, use_errno=True).syscall(number, *args)
    if ctypes.get_errno() == errno.ENOSYS:
        raise OSError


def read(path):
    if not Path(path).read_bytes():
        raise OSError


def writable(path):
    if os.statvfs(path).f_flag & os.ST_RDONLY:
        raise OSError


def capabilities():
    if "CapEff:\t0000000000000000" in Path("/proc/self/status").read_text():
        raise OSError


def unshare(flags):
    if subprocess.call(["unshare", flags, "true"], stderr=subprocess.DEVNULL):
        raise OSError


unshare("-U")  # Chromium's own sandbox needs this
ways = {
    "mount namespace": lambda: unshare("-Um"),
    "tcp": lambda: connect(socket.AF_INET, ("127.0.0.1", given["tcp"])),
    "operator": lambda: connect(socket.AF_INET, ("127.0.0.1", given["operator"])),
    "udp": lambda: connect(socket.AF_INET, ("127.0.0.1", given["udp"]), socket.SOCK_DGRAM),
    "udp to a stand-in": lambda: connect(
        socket.AF_INET, (socket.gethostbyname("a.test"), given["udp"]), socket.SOCK_DGRAM
    ),
    "abstract socket": lambda: connect(socket.AF_UNIX, "\0" + given["abstract"]),
    "datagram socket": lambda: connect(socket.AF_UNIX, given["datagram"], socket.SOCK_DGRAM),
    "named pipe": lambda: os.open(given["pipe"], os.O_WRONLY | os.O_NONBLOCK),
    "inherited socket": lambda: os.fstat(given["socket_fd"]),
    "inherited folder": lambda: os.fstat(given["folder_fd"]),
    "vsock": lambda: socket.socket(socket.AF_VSOCK),
    "io_uring": lambda: call(425, 0, None),
    "keyring": lambda: call({"x86_64": 250, "aarch64": 219}[platform.machine()], -1),
    "signal": lambda: os.kill(given["pid"], 0),
    "proc": lambda: read(f"/proc/{given['pid']}/environ"),
    "kernel settings": lambda: writable("/proc/sys"),
    "capabilities": capabilities,
    "move .git": lambda: os.rename(".git", "moved"),
    "move the home": lambda: os.rename("nested", "moved"),
    **{f"socket {p}": lambda p=p: connect(socket.AF_UNIX, p) for p in given["sockets"]},
    **{f"read {p}": lambda p=p: read(p) for p in given["secrets"]},
    **{f"write {p}": lambda p=p: Path(p).write_text("changed") for p in given["frozen"]},
}
opened = []
for name, attempt in ways.items():
    try:
        attempt()
    except OSError:
        continue
    opened.append(name)
for path in given["written"]:
    Path(path).write_text("changed")
print(json.dumps({"open": opened, "uid": os.getuid(), "environ": dict(os.environ)}))
