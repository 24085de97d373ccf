"""The pipeline's stage: adding secrets to requests and masking them in replies."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from gateway.model.exchange import Door, Exchange, Headers, Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.secrets import replies, scope
from gateway.secrets.oauth.refresher import TokenRefresher
from gateway.secrets.oauth.tokens import Tokens
from gateway.secrets.vault import Entry, Vault

if TYPE_CHECKING:  # commands import this package, and need no database
    from gateway.runtime import Runtime


class Secrets:
    def __init__(self, rt: "Runtime") -> None:
        self._rt = rt
        self._vault = Vault(rt.home, rt.policy.current)
        self._refresher = TokenRefresher(rt)
        self._uses = rt.metrics.counter(
            "secret_uses_total",
            "Secrets that were added to a request, withheld from one, or missing.",
            "result",
        )
        for result in ("added", "withheld", "missing"):
            self._uses.labels(result)
        self._echoes = rt.metrics.counter(
            "secret_echoes_total", "Replies in which a secret was masked.", "site"
        )
        rt.policy.listeners.append(lambda: self._vault.follow(rt.policy.current))
        rt.on_sync.append(self._look)
        rt.every(2, self._look)  # for `redact`; requests look for themselves

    async def attach(self, ex: Exchange, headers: Headers) -> None:
        """Add the secrets that belong on this attempt."""
        entries = self._vault.of_host.get(ex.target.host)
        if not entries or ex.door is Door.ROBOTS:
            return
        self._vault.look(entries.values())
        # The reply to any agent, on any path, may echo what another request carried.
        replies.ask_for_maskable(headers)
        said = []
        for entry, why in self._choose(ex):
            if not why:
                scope.put(entry.secret, await self._value(entry, ex), headers)
            self._uses.labels("withheld" if why else "added").inc()
            what = f"{entry.secret.carrier} ({entry.rule})"
            said.append(f"withheld {what}: {why}" if why else f"added {what}")
        ex.notes["secrets"] = "; ".join(said)

    async def mask(self, ex: Exchange, reply: Reply, *, paid: bool = False) -> None:
        """Hide any secret that the site echoes. Unless `paid`, refuse what cannot be searched."""
        host = ex.target.host
        if "secrets" not in ex.notes and (host not in self._vault.masks or ex.door is Door.ROBOTS):
            return
        self._refresher.answered(ex, reply.status)
        # The policy may have dropped the secret while this request carried it.
        mask = self._vault.masks.get(host, self._vault.retired)
        if mask:
            entries = self._vault.of_host.get(host, {}).values()
            on_echo = partial(self._echoed, ex)
            replies.mask_head(reply, mask, {name for e in entries for name in e.cookies}, on_echo)
            replies.mask_body(ex, reply, mask, on_echo, paid=paid)

    def redact(self, text: str) -> str:
        """`text` with every known secret masked, for records and cards."""
        mask = self._vault.everything
        return mask.text(text) if mask else text

    def explain(self, ex: Exchange) -> list[tuple[str, str | None, str | None]]:
        """For each secret of the host: its header or cookie, its rule, and why it is withheld."""
        return [(entry.secret.carrier, entry.rule, why) for entry, why in self._choose(ex)]

    def _choose(self, ex: Exchange) -> Iterator[tuple[Entry, str | None]]:
        entries = self._vault.of_host.get(ex.target.host, {})
        for n, why in scope.choose(((n, entry.secret) for n, entry in entries.items()), ex):
            yield entries[n], why

    async def _value(self, entry: Entry, ex: Exchange) -> str:
        for kept in (entry.given, entry.tokens):
            if kept and kept.fault:
                self._uses.labels("missing").inc()
                raise Refusal(
                    Outcome.ERROR,
                    "secret_missing",
                    f"The secret for {ex.target.host} cannot be used, so nothing was sent.",
                    f"At {entry.rule}, {kept.fault}.",
                    status=503,
                    rule=entry.rule,
                )
        given = entry.given.value if entry.given else None
        if not (entry.secret.oauth and entry.tokens):
            return given or ""
        held = entry.tokens.value or Tokens()
        token = await self._refresher.token(ex, entry.secret.oauth, given, held)
        if token != held.access:
            self._vault.learn(ex.target.host, token)
        return token

    def _echoed(self, ex: Exchange) -> None:
        if "echo" not in ex.notes:
            ex.notes["echo"] = "a secret in the reply was masked"
            self._echoes.labels(self._rt.metrics.site(ex.target.site)).inc()

    async def _look(self) -> None:
        self._vault.look(self._vault.entries)
