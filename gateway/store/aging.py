"""Deleting rows for their age, which a jump of the clock must not bring about."""

import json
import socket
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from gateway.home import Home, write_private
from gateway.util.clock import UPTIME

_SETTLING = 3600  # seconds for which a new setting of the clock is doubted
_TOLERANCE = 60
_MOST_BOOTS = 32


def may_age(conn: sa.Connection) -> bool:
    """Whether the clock can be trusted with a change that cannot be undone."""
    return settled(conn.get_execution_options()["home"])


def delete_aged(conn: sa.Connection, table: sa.Table, *due: sa.ColumnElement[bool]) -> int:
    """Delete the rows that are `due`, unless the clock is in doubt. Returns how many went."""
    return conn.execute(table.delete().where(*due)).rowcount if may_age(conn) else 0


def settled(home: Home) -> bool:
    """Whether the wall clock has run for an hour without a step or a reboot.

    A step moves it against the uptime. The home keeps that offset, and since when it has held, so
    a command or a gateway that starts during a jump doubts the clock too.
    """
    path, boot, uptime = home.state / "clock.json", _boot(), time.clock_gettime(UPTIME)
    offset, since = time.time() - uptime, uptime
    boots: dict[str, tuple[float, float]] = {}
    try:
        boots = {k: (float(a), float(b)) for k, (a, b) in json.loads(path.read_bytes()).items()}
    except FileNotFoundError:
        since -= 2 * _SETTLING  # there is no earlier reading to doubt it by
    except (ValueError, TypeError, AttributeError):
        pass
    if (known := boots.pop(boot, None)) and abs(known[0] - offset) < _TOLERANCE:
        since = known[1]
    else:
        kept = [*boots.items(), (boot, (offset, since))][-_MOST_BOOTS:]
        with suppress(OSError):  # then it is doubted again
            write_private(path, json.dumps(dict(kept)).encode())
    return uptime - since >= _SETTLING


def _boot() -> str:
    """Replicas on several machines share a home, and each machine has its own clock."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()
