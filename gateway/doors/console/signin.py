"""One-time links and the sign-ins that they become. Both are in the store, so any replica serves.

A browser sends a cookie to every port of its host, and so to any other program listening on
127.0.0.1. The cookie is therefore half of a sign-in. The other half, the page key, is kept in the
page's own storage, which no other port can read; the API needs both.
"""

import hmac
import secrets
from dataclasses import dataclass

import sqlalchemy as sa

from gateway.approvals.text import visible
from gateway.store import audit
from gateway.store.aging import delete_aged
from gateway.store.tables.approvals import sign_ins

LINK_SECONDS = 10 * 60
_c = sign_ins.c


@dataclass(frozen=True)
class SignIns:
    """The console's links and sign-ins, of which the store keeps only digests."""

    secret: str  # the operator's: replacing it ends every link and sign-in

    def new_link(self, conn: sa.Connection, name: str, now: float) -> str:
        """The path of a link that signs one browser in as `name`."""
        delete_aged(conn, sign_ins, _c.expires_at <= now)
        return "/sign-in/" + self._add(conn, "link", visible(name), now + LINK_SECONDS)

    def redeem(self, conn: sa.Connection, code: str, seconds: float, now: float) -> str | None:
        """Use up a link. Gives the cookie's value, to one caller only."""
        name = conn.scalar(
            sign_ins.delete().where(self._live("link", code, now)).returning(_c.name)
        )
        if name is None:
            return None
        cookie = self._add(conn, "session", name, now + seconds)
        audit.append(conn, "console.signed_in", {"name": name})
        return cookie

    def name_of(self, conn: sa.Connection, kind: str, value: str, now: float) -> str | None:
        name: str | None = conn.scalar(sa.select(_c.name).where(self._live(kind, value, now)))
        return name

    def end(self, conn: sa.Connection, cookie: str) -> None:
        conn.execute(sign_ins.delete().where(_c.digest == self._digest("session", cookie)))

    def page_key(self, cookie: str) -> str:
        return self._digest("page", cookie)

    def _add(self, conn: sa.Connection, kind: str, name: str, expires_at: float) -> str:
        value = secrets.token_hex(20)
        row = {"digest": self._digest(kind, value), "kind": kind, "name": name}
        conn.execute(sign_ins.insert().values(**row, expires_at=expires_at))
        return value

    def _live(self, kind: str, value: str, now: float) -> sa.ColumnElement[bool]:
        return (_c.digest == self._digest(kind, value)) & (_c.expires_at > now)

    def _digest(self, kind: str, value: str) -> str:
        message = f"console {kind} {value}".encode(errors="replace")
        return hmac.new(self.secret.encode(), message, "sha256").hexdigest()


def end_all(conn: sa.Connection) -> None:
    conn.execute(sign_ins.delete())
    audit.append(conn, "console.signed_out_all", {})
