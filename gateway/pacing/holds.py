"""Holds in the store: sites that are being left alone, and why.

Each change stamps its rows with the topic's new version, so a gateway reads only what is new to
it. A cleared hold therefore stays for a while, marked, with `until` set to when it was cleared.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

import sqlalchemy as sa

from gateway.model.target import Target
from gateway.store.aging import delete_aged
from gateway.store.changes import bump
from gateway.store.database import upsert
from gateway.store.tables.core import changes
from gateway.store.tables.pacing import holds

TOPIC = "holds"
_KEPT = 86400  # after a hold has ended
_WHY = {
    "status_429": "it answered 429 with Retry-After",
    "status_503": "it answered 503 with Retry-After",
    "backoff": "it asked for fewer requests and named no time",
    "quota": "its rate-limit headers say that the quota is used up",
}


class HoldKey(NamedTuple):
    """The traffic that a hold stops."""

    scope: str  # `site` (pages and assets), `assets` or `api`
    place: str  # the site; for `api`, the host
    credential: str = ""  # a fingerprint


@dataclass(frozen=True, slots=True)
class Hold:
    """A time for which a site is left alone, at its own wish."""

    scope: str
    place: str
    credential: str
    site: str
    reason: str
    agent: str  # whose request met it
    strikes: int
    since: float
    until: float
    cleared: bool = False

    @property
    def key(self) -> HoldKey:
        return HoldKey(self.scope, self.place, self.credential)

    @property
    def why(self) -> str:
        return _WHY[self.reason]

    @property
    def covers(self) -> str:
        if self.scope != "api":
            return "assets" if self.scope == "assets" else "pages and assets"
        return f"API calls with credential {self.credential}" if self.credential else "API calls"

    def describe(self, now: float) -> dict[str, Any]:
        """The hold as commands, the console and tools show it."""
        shown = asdict(self)
        del shown["cleared"]
        left = max(0, math.ceil(self.until - now))
        return {**shown, "seconds_left": left, "covers": self.covers, "why": self.why}


_ALL = sa.select(*(holds.c[field.name] for field in fields(Hold)))
_BY_KEY = _ALL.where(
    sa.tuple_(holds.c.scope, holds.c.place, holds.c.credential).in_(sa.bindparam("keys"))
)


def list_holds(conn: sa.Connection, now: float, target: Target | None = None) -> list[Hold]:
    """The holds in force, longest first; with `target`, those on its site or API host."""
    query = _ALL.where(holds.c.until > now, ~holds.c.cleared)
    if target:
        place = sa.case((holds.c.scope == "api", target.host), else_=target.site)
        query = query.where(holds.c.place == place)
    return [Hold(*row) for row in conn.execute(query.order_by(holds.c.until.desc()))]


def clear_holds(
    conn: sa.Connection, now: float, target: Target | HoldKey | None = None
) -> list[Hold]:
    """Lift one hold, those that touch an address, or all. A bare site includes its API hosts."""
    version = next_version(conn)
    chosen = [holds.c.until > now, ~holds.c.cleared]
    if isinstance(target, HoldKey):
        chosen += [holds.c[name] == value for name, value in target._asdict().items()]
    elif target:
        on_site = (holds.c.site == target.site) & (holds.c.scope != "api")
        chosen.append(on_site | (holds.c.place == target.host) | (holds.c.site == target.host))
    lifted = [Hold(*row) for row in conn.execute(_ALL.where(*chosen))]
    conn.execute(holds.update().where(*chosen).values(cleared=True, until=now, version=version))
    return lifted


def save_holds(conn: sa.Connection, placed: Iterable[Hold]) -> int:
    """Keep each hold, unless a longer one is there or it was cleared since. Returns the version."""
    version = next_version(conn)
    for hold in placed:
        old = next(iter(find_holds(conn, [hold.key])), None)
        if old is None or old.until < (hold.since if old.cleared else hold.until):
            upsert(conn, holds, {**asdict(hold), "version": version})
    return version


def find_holds(conn: sa.Connection, keys: Iterable[HoldKey]) -> list[Hold]:
    wanted = [tuple(key) for key in keys]
    return [Hold(*row) for row in conn.execute(_BY_KEY, {"keys": wanted})] if wanted else []


def changed_holds(conn: sa.Connection, seen: int) -> tuple[int, list[Hold]]:
    """The holds that changed after version `seen`, and the version to ask from next time."""
    rows = conn.execute(_ALL.add_columns(holds.c.version).where(holds.c.version > seen)).all()
    return max((row.version for row in rows), default=seen), [Hold(*row[:-1]) for row in rows]


def purge_holds(conn: sa.Connection, now: float) -> None:
    delete_aged(conn, holds, holds.c.until < now - _KEPT)


def next_version(conn: sa.Connection) -> int:
    """The topic's row stays locked until the commit, so writers take turns in version order."""
    bump(conn, TOPIC)
    query = sa.select(changes.c.version).where(changes.c.topic == TOPIC)
    return int(conn.execute(query).scalar_one())
