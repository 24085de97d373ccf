"""Agents, their tokens and the pause switch, as they are stored."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from gateway.auth.grants import records as grant_records
from gateway.model.outcome import OperatorError
from gateway.store import audit
from gateway.store.aging import delete_aged
from gateway.store.changes import bump
from gateway.store.database import upsert
from gateway.store.tables.agents import agents, pauses, tokens
from gateway.store.tables.grants import grants

TOPIC = "agents"
DEFAULT = "default"
EVERYONE = "*"
TOKEN_PREFIX = "dst_"
TOKEN = re.compile(TOKEN_PREFIX + "[0-9a-f]{48}")
_REVOKED = "agent.revoked"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
KEEP_ENDED_SECONDS = 86400  # so that a caller is told why its token stopped working


@dataclass(frozen=True)
class Minted:
    """A new token, in clear for the only time."""

    id: str
    agent: str
    token: str


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(24)


def token_hash(token: str) -> str:
    # Tokens are random and long, so a fast hash is as good as a slow one.
    return hashlib.sha256(token.encode("utf-8", "replace")).hexdigest()


def names(conn: sa.Connection) -> set[str]:
    return {DEFAULT, *conn.scalars(sa.select(agents.c.name))}


def add(conn: sa.Connection, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise OperatorError(
            f"{name!r} cannot name an agent. Use up to 64 letters, digits, '-', '_' and '.'."
        )
    upsert(conn, agents, {"name": name, "created_at": time.time()}, name=name)


def mint(conn: sa.Connection, agent: str, label: str, ttl: float | None = None) -> Minted:
    """A new token, which is shown this once. Earlier ones stay valid."""
    add(conn, agent)
    now = time.time()
    delete_aged(conn, tokens, tokens.c.revoked_at < now - KEEP_ENDED_SECONDS)
    minted = Minted(f"tok_{secrets.token_hex(6)}", agent, new_token())
    conn.execute(
        tokens.insert().values(
            id=minted.id,
            agent=agent,
            hash=token_hash(minted.token),
            label=label,
            created_at=now,
            expires_at=None if ttl is None else now + ttl,
        )
    )
    bump(conn, TOPIC)
    return minted


def renew(conn: sa.Connection, token_id: str, ttl: float) -> None:
    until = time.time() + ttl
    conn.execute(tokens.update().where(tokens.c.id == token_id).values(expires_at=until))
    bump(conn, TOPIC)


def revoke(conn: sa.Connection, which: str, by: str = "the operator") -> int:
    """Revoke the token with this id, or every token of the agent with this name.

    The token's grants, or all of the agent's, end too. Returns how many of both kinds ended.
    """
    chosen = sa.or_(tokens.c.id == which, tokens.c.agent == which)
    live = tokens.update().where(chosen, tokens.c.revoked_at.is_(None))
    count = conn.execute(live.values(revoked_at=time.time())).rowcount
    bump(conn, TOPIC)
    theirs = (grants.c.token_id == which) | (grants.c.agent == which)
    count += len(grant_records.revoke(conn, theirs, by, time.time()))
    if which in names(conn):
        audit.append(conn, _REVOKED, {"agent": which, "by": by})
    return count


def revoked_since(conn: sa.Connection, seq: int | None) -> tuple[set[str], int]:
    """The agents revoked as a whole after audit record `seq`, and the record to go on from."""
    newest = audit.newest(conn)
    found = audit.search(conn, None, event=_REVOKED, after=newest if seq is None else seq)
    return {each["data"].get("agent") for each in found}, newest


def live_tokens(conn: sa.Connection) -> list[dict[str, Any]]:
    shown = [tokens.c[name] for name in ("id", "agent", "label", "created_at", "expires_at")]
    query = sa.select(*shown).where(grant_records.token_is_live(time.time()))
    return [row._asdict() for row in conn.execute(query.order_by(tokens.c.created_at))]


def paused(conn: sa.Connection) -> frozenset[str]:
    """The agents that are paused; it holds EVERYONE while all are."""
    return frozenset(conn.scalars(sa.select(pauses.c.agent)))


def set_paused(conn: sa.Connection, agent: str, value: bool) -> None:
    if value:
        upsert(conn, pauses, {"agent": agent, "since": time.time()})
    else:
        conn.execute(pauses.delete().where(pauses.c.agent == agent))
    bump(conn, TOPIC)
    audit.append(conn, "agent.paused" if value else "agent.resumed", {"agent": agent})


def overview(conn: sa.Connection, declared: set[str]) -> list[dict[str, Any]]:
    """Every agent, those `declared` in the policy too."""
    stopped, live = paused(conn), live_tokens(conn)
    return [
        {
            "name": name,
            "paused": name in stopped or EVERYONE in stopped,
            "tokens": [token for token in live if token["agent"] == name],
        }
        for name in sorted(names(conn) | declared)
    ]
