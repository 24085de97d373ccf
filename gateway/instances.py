"""How commands find the gateways that run on a home.

Each gateway keeps a file in `state/running/` and holds a lock on it. The kernel frees the lock
when the process ends in any way, so a stale file is never taken for a live gateway.
"""

import fcntl
import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from gateway.home import Home, write_private
from gateway.model.outcome import OperatorError


@dataclass(frozen=True)
class Instance:
    """A running gateway, and where to reach it."""

    pid: int
    machine: str
    agents_url: str
    operator_url: str
    public_url: str  # the agents' port as agents reach it
    tls_cert: str | None = None
    temporary: bool = False  # started for `run`, and gone with the last of them
    # Loopback ports, on Linux, for a `run` command's processes that cannot send a token.
    browser_port: int | None = None
    program_port: int | None = None
    tls_key: str | None = None  # its file, which a sandbox hides

    @property
    def run_ports(self) -> list[int]:
        return [port for port in (self.browser_port, self.program_port) if port]


def try_lock(file: IO[bytes], mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def lock_file(home: Home, name: str) -> IO[bytes]:
    return open(os.open(home.state / f"{name}.lock", os.O_CREAT | os.O_RDWR, 0o600), "r+b")


def running(home: Home) -> list[Instance]:
    """The live gateways on this machine."""
    found = []
    for path in sorted((home.state / "running").glob("*.json")):
        try:
            with path.open("rb") as file:
                if try_lock(file, fcntl.LOCK_SH):
                    path.unlink()
                else:
                    found.append(Instance(**json.load(file)))
        except FileNotFoundError:
            continue
    return [each for each in found if each.machine == socket.gethostname()]


@contextmanager
def claim(home: Home, *, shared: bool) -> Iterator[None]:
    """Only replicas on PostgreSQL may share a home."""
    with lock_file(home, "serve") as file:
        if not try_lock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
            who = "".join(f" (process {i.pid}, at {i.agents_url})" for i in running(home)[:1])
            raise OperatorError(
                f"A gateway is already running on {home.root}{who}. "
                "Stop it, or give this one another --home."
            )
        yield


def flag_store_lost(home: Home) -> IO[bytes]:
    """Tell commands, for as long as the result is open, that this gateway has lost its file."""
    file = lock_file(home, "lost")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def store_flagged_lost(home: Home) -> bool:
    if not (home.state / "lost.lock").exists():
        return False
    with lock_file(home, "lost") as file:
        return not try_lock(file, fcntl.LOCK_SH)


@contextmanager
def announce(home: Home, name: str, instance: Instance) -> Iterator[None]:
    folder = home.state / "running"
    folder.mkdir(mode=0o700, exist_ok=True)
    draft: Path = folder / f"{name}.draft"
    write_private(draft, json.dumps(asdict(instance)).encode())
    with draft.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        path = draft.rename(draft.with_suffix(".json"))
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
