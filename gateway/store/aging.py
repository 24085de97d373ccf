"""Judging rows by their age, which a jump of the clock must not add to."""

import json
import socket
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from gateway.home import Home, write_private
from gateway.util.clock import UPTIME

_SETTLING = 3600  # seconds for which a new setting of the clock is doubted
_TOLERANCE = 60
_MOST_BOOTS = 32


class _Setting(NamedTuple):
    """Where the wall clock stands against the uptime. A step moves it, and sleep does not."""

    offset: float
    since: float  # the uptime at which it was first seen
    believed: float  # the last offset that held for an hour, or else the boot's first


def may_age(conn: sa.Connection) -> bool:
    """Whether the clock can be trusted with a change that cannot be undone."""
    return settled(conn.get_execution_options()["home"])


def delete_aged(conn: sa.Connection, table: sa.Table, *due: sa.ColumnElement[bool]) -> int:
    """Delete the rows that are `due`, unless the clock is in doubt. Returns how many went."""
    return conn.execute(table.delete().where(*due)).rowcount if may_age(conn) else 0


def earliest(conn: sa.Connection, now: float) -> float:
    """The earliest that it may really be: `now`, less any forward step that is still in doubt.

    For limits that must go on rolling meanwhile. Nothing measures the time for which a machine
    was off, so the date at which it boots is taken as it is.
    """
    uptime, setting = _observe(conn.get_execution_options()["home"])
    if uptime - setting.since >= _SETTLING or setting.offset - setting.believed < _TOLERANCE:
        return now
    return min(now, setting.believed + uptime)


def settled(home: Home) -> bool:
    """Whether the wall clock has run for an hour without a step or a reboot."""
    uptime, setting = _observe(home)
    return uptime - setting.since >= _SETTLING


def _observe(home: Home) -> tuple[float, _Setting]:
    """The home keeps the setting, so a command or a gateway that starts in a jump doubts it too."""
    path, boot, uptime = home.state / "clock.json", _boot(), time.clock_gettime(UPTIME)
    offset, since = time.time() - uptime, uptime
    boots: dict[str, _Setting] = {}
    try:
        for name, (was, seen, *believed) in json.loads(path.read_bytes()).items():
            boots[name] = _Setting(float(was), float(seen), float(believed[0] if believed else was))
    except FileNotFoundError:
        since -= 2 * _SETTLING  # there is no earlier reading to doubt it by
    except (ValueError, TypeError, AttributeError):
        pass
    setting = _Setting(offset, since, offset)
    if known := boots.pop(boot, None):
        if abs(known.offset - offset) < _TOLERANCE:
            return uptime, known
        held = uptime - known.since >= _SETTLING
        setting = _Setting(offset, since, known.offset if held else known.believed)
    kept = [*boots.items(), (boot, setting)][-_MOST_BOOTS:]
    with suppress(OSError):  # then it is doubted again
        write_private(path, json.dumps(dict(kept)).encode())
    return uptime, setting


@cache
def _boot() -> str:
    """Replicas on several machines share a home, and each machine has its own clock."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    with suppress(OSError, subprocess.CalledProcessError):  # macOS
        ask = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
        return subprocess.check_output(ask, text=True, stderr=subprocess.DEVNULL).strip()
    return socket.gethostname()
