"""The lock by which a command keeps its token alive.

The kernel holds it for a process that is stopped or asleep, and frees it when the process ends in
any way. So, unlike a heartbeat, it tells a pause from an end.
"""

import fcntl
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from gateway.home import Home
from gateway.instances import try_lock
from gateway.util import processes

SECONDS = 30  # how far ahead a leased token's expiry is kept


@dataclass(frozen=True)
class Run:
    """What `doorstep run` tells the gateway of itself, in its lease."""

    pid: int
    local_ports: tuple[int, ...]
    grant_ids: tuple[str, ...]  # of the token that its command has


def _folder(home: Home) -> Path:
    return home.state / "leases"


def take(home: Home, token_id: str) -> IO[bytes]:
    """The lease is held for as long as the result is open."""
    (folder := _folder(home)).mkdir(exist_ok=True)
    draft = folder / f".{token_id}"  # so that nobody sees it before it is locked
    file = draft.open("wb")
    fcntl.flock(file, fcntl.LOCK_EX)
    draft.rename(folder / token_id)
    return file


def describe(home: Home, token_id: str, run: Run) -> None:
    (_folder(home) / token_id).write_text(json.dumps({"scope": processes.scope(), **asdict(run)}))


def described(home: Home, token_id: str) -> Run | None:
    """The run behind a token, unless it is on another machine or in another container."""
    try:
        said = json.loads((_folder(home) / token_id).read_bytes())
    except (FileNotFoundError, ValueError):  # no lease, or another command's
        return None
    run = Run(said["pid"], tuple(said["local_ports"]), tuple(said["grant_ids"]))
    return run if said["scope"] == processes.scope() else None


def is_held(home: Home, token_id: str) -> bool:
    try:
        with (_folder(home) / token_id).open("rb") as file:
            return not try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def token_ids(home: Home) -> list[str]:
    return sorted(path.name for path in _folder(home).glob("[!.]*"))


def remove(home: Home, token_id: str) -> None:
    (_folder(home) / token_id).unlink(missing_ok=True)
