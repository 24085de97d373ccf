"""A bound on one browser's memory that needs neither root nor a cgroup.

An rlimit is for one process, and counts address space that V8 reserves and never uses. So this adds
up what /proc says of all the browser's processes, and ends its pages when the sum is too much.

It is a program of its own, `memory.py PID BYTES`, so that it keeps time while the gateway is busy
or suspended. It prints a line before it kills anything, and exits when its input closes.
"""

import os
import re
import select
import signal
import stat
import sys
import time
from contextlib import suppress

_FASTEST = 2 * 2**30  # bytes a second: about what pages can fill
_SOONEST, _LATEST = 0.05, 0.4  # seconds between two looks
_GRACE = 5  # seconds for a browser that has lost its pages to come under its limit
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+) kB", re.MULTILINE)
_SHARE = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+) kB", re.MULTILINE)
_MAPPED = re.compile(rb" (\d+) +/[^\n]* \(deleted\)$", re.MULTILINE)


def watch(leader: int, limit: int) -> None:
    """`leader` is Chromium's main process, and leads a session that holds all the others."""
    while (left := room(leader, limit)) >= 0:
        if _dismissed(min(max(left / _FASTEST, _SOONEST), _LATEST)):
            return
    print(flush=True)
    # The main process is spared if it can be: it has cookies and storage yet to write. So is the
    # GPU process, which frees what the pages had, and without which Chromium gives up.
    deadline = time.monotonic() + _GRACE
    while True:
        for pid in _processes(leader):
            if b"--type=renderer" in _read(pid, "cmdline"):
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
        if time.monotonic() > deadline and room(leader, limit) < 0:
            with suppress(OSError):
                os.killpg(leader, signal.SIGKILL)
        if _dismissed(_SOONEST):
            return


def room(leader: int, limit: int) -> int:
    """Bytes left. Chromium's code is not counted: it is on disk, and all browsers share it."""
    resident = {pid: _sum(_RESIDENT, _read(pid, "status")) for pid in _processes(leader)}
    buffers = {inode: size for pid in resident for inode, size in _buffers(pid).items()}
    if (left := limit - sum(resident.values()) - sum(buffers.values())) >= 0:
        return left
    # That counts a page once for each process that has it. Exact shares take far longer to read.
    used = 0
    for pid in resident:
        rollup = _read(pid, "smaps_rollup")
        exact = b"Pss_Anon" in rollup
        used += _sum(_SHARE, rollup) if exact else _sum(_RESIDENT, _read(pid, "status"))
        for inode in _MAPPED.findall(_read(pid, "maps")):
            buffers.pop(int(inode), None)
    return limit - used - sum(buffers.values())


def _buffers(pid: int) -> dict[int, int]:
    """Shared memory by inode. A message that waits to be read is in no process's own figures."""
    found = {}
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            with suppress(OSError):
                file = descriptor.stat()
                if stat.S_ISREG(file.st_mode) and not file.st_nlink:
                    found[file.st_ino] = file.st_blocks * 512
    return found


def _processes(leader: int) -> list[int]:
    found = []
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getsid(pid) == leader:
                found.append(pid)
    return found


def _sum(fields: re.Pattern[bytes], text: bytes) -> int:
    return 1024 * sum(map(int, fields.findall(text)))


def _read(pid: int, name: str) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""  # it has ended


def _dismissed(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


if __name__ == "__main__":
    watch(*map(int, sys.argv[1:]))
