"""Replicas must share their keys. One that has others is refused before it serves."""

import asyncio
import hashlib
import json
from contextlib import suppress

import sqlalchemy as sa

from gateway.app.lifecycle import repeat
from gateway.app.wiring import Parts
from gateway.home import Home
from gateway.model.outcome import OperatorError
from gateway.store.aging import delete_aged
from gateway.store.database import lock, upsert
from gateway.store.tables.replicas import replicas

_BEAT_SECONDS = 1.0
_PATIENCE_BEATS = 4
_FORGET_SECONDS = 3600
# Only files of random bytes: the hash of a stored password could be guessed.
_KEY_FILES = ("ca.pem", "operator.token", "signing*.json", "wallet.json", "*.key", "*.jwk")
Peers = dict[str, tuple[float, dict[str, str]]]


def fingerprints(home: Home) -> dict[str, str]:
    found = {}
    for path in (path for pattern in _KEY_FILES for path in home.keys.glob(pattern)):
        with suppress(FileNotFoundError):
            found[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
    return found


async def join(g: Parts) -> None:
    """Keys change, so a peer that differs counts only once it has shown that it is alive."""
    g.home.operator_secret()
    first: Peers | None = None
    for _ in range(_PATIENCE_BEATS):
        ours = await asyncio.to_thread(fingerprints, g.home)
        peers = await g.store.write(_enter, g.replica.id, g.clock.now(), ours)
        if not peers:
            break
        first = first or peers
        await asyncio.sleep(_BEAT_SECONDS)
    else:
        assert first
        for name, (seen_at, keys) in peers.items():
            if name not in first or seen_at != first[name][0]:
                raise _other_keys(g.home, ours, keys)
        _, last_keys = max(peers.values(), key=lambda peer: peer[0])
        if not last_keys.items() & ours.items():
            raise _other_keys(g.home, ours, last_keys)
        await g.store.write(_take_over, g.replica.id, g.clock.now(), ours, list(peers))

    async def beat() -> None:
        keys = await asyncio.to_thread(fingerprints, g.home)
        await g.store.write(_beat, g.replica.id, g.clock.now(), keys)

    g.tasks.spawn(repeat(_BEAT_SECONDS, beat))


def _enter(conn: sa.Connection, replica: str, now: float, ours: dict[str, str]) -> Peers:
    """Join unless the replica heard from last has other keys. Returns those that do."""
    lock(conn, "replicas")
    rows = conn.execute(sa.select(replicas).order_by(replicas.c.seen_at)).mappings().all()
    if rows and json.loads(rows[-1]["keys"]) != ours:
        peers = {row["id"]: (row["seen_at"], json.loads(row["keys"])) for row in rows}
        return {name: peer for name, peer in peers.items() if peer[1] != ours}
    delete_aged(conn, replicas, replicas.c.seen_at < now - _FORGET_SECONDS)
    _beat(conn, replica, now, ours)
    return {}


def _take_over(
    conn: sa.Connection, replica: str, now: float, ours: dict[str, str], gone: list[str]
) -> None:
    conn.execute(replicas.delete().where(replicas.c.id.in_(gone)))
    _beat(conn, replica, now, ours)


def _beat(conn: sa.Connection, replica: str, now: float, keys: dict[str, str]) -> None:
    upsert(conn, replicas, {"id": replica, "seen_at": now, "keys": json.dumps(keys)})


def _other_keys(home: Home, ours: dict[str, str], theirs: dict[str, str]) -> OperatorError:
    names = sorted({name for name, _ in ours.items() ^ theirs.items()})
    return OperatorError(
        f"This database is used by a gateway with other keys: {', '.join(names)} in {home.keys} "
        "differ. Replicas must share one home. If those keys are lost for good, stop every "
        "replica and empty the `replicas` table."
    )
