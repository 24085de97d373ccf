"""Adding secrets to requests and masking them in replies."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from gateway.archives.allowances import AgentShare
from gateway.home import Home
from gateway.model.call import Call
from gateway.model.message import Headers, Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.model.shares import Shares
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.stage import Rest, Stage
from gateway.policy.source import PolicySource
from gateway.secrets import replies, scope
from gateway.secrets.mask import Mask
from gateway.secrets.memory import SearchMemory
from gateway.secrets.oauth.refresher import TokenRefresher
from gateway.secrets.oauth.tokens import Tokens
from gateway.secrets.packed import Watch, in_an_archive
from gateway.secrets.vault import Vault, VaultEntry
from gateway.secrets.withheld import WithheldFiles, whole_length
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import KeyedLocks, Tasks


class SecretsStage(Stage):
    """Adds to an attempt the secrets that belong on it."""

    def __init__(
        self, home: Home, policy: PolicySource, clock: Clock, tasks: Tasks, metrics: Metrics
    ) -> None:
        self.vault = Vault(home, policy.current)
        self.refresher = TokenRefresher(home, policy, clock, tasks, metrics)
        self._uses = metrics.counter(
            "secret_uses_total",
            "Secrets `added` to a request, `withheld` from one, or `missing`.",
            "result",
        )
        for result in ("added", "withheld", "missing"):
            self._uses.labels(result)

    def handle(self, call: Call, rest: Rest) -> Awaitable[Reply]:
        return self._add(call, rest) if self.vault.of_host.get(call.target.host) else rest(call)

    async def _add(self, call: Call, rest: Rest) -> Reply:
        entries = self.vault.of_host[call.target.host]
        self.vault.look(entries.values())
        call.decision.secret_host, headers = True, Headers(call.headers)
        # The reply to any agent, on any path, may echo what another request carried.
        replies.ask_for_maskable(headers)
        said, sent = [], []
        for entry, why in self._choose(call):
            if not why:
                scope.put(entry.secret, value := await self._value(entry, call), headers)
                sent.append((entry.secret.oauth, value))
            self._uses.labels("withheld" if why else "added").inc()
            what = f"{entry.secret.carrier} ({entry.rule})"
            said.append(f"withheld {what}: {why}" if why else f"added {what}")
        call.trace.note("secrets", "; ".join(said))
        reply = await rest(call.with_headers(headers))
        for oauth, token in sent:
            if oauth and reply.status == 401:
                self.refresher.reject(oauth, token)
        return reply

    async def explain(self, call: Call, explanation: Explanation) -> None:
        if not (found := list(self._choose(call))):
            return explanation.say("secrets", "skip", "None names this host.")
        said = " ".join(
            f"Withholds {entry.secret.carrier}: {why}." if why else f"Adds {entry.secret.carrier}."
            for entry, why in found
        )
        rule = ", ".join(entry.rule or "" for entry, _ in found)
        adds = not all(why for _, why in found)
        return explanation.say("secrets", "pass" if adds else "skip", said, rule)

    def adds_any(self, call: Call) -> bool:
        known = call.target.host in self.vault.of_host
        return known and not all(why for _, why in self._choose(call))

    def redact(self, text: str) -> str:
        """`text` with every known secret masked, for records and cards."""
        mask = self.vault.everything
        return mask.text(text) if mask else text

    async def look(self) -> None:
        """Read every secret's file again, for `redact`. A request looks at its own."""
        self.vault.look(self.vault.entries)

    def _choose(self, call: Call) -> Iterator[tuple[VaultEntry, str | None]]:
        entries = self.vault.of_host.get(call.target.host, {})
        for n, why in scope.choose(((n, entry.secret) for n, entry in entries.items()), call):
            yield entries[n], why

    async def _value(self, entry: VaultEntry, call: Call) -> str:
        for kept in (entry.given, entry.tokens):
            if kept and kept.fault:
                self._uses.labels("missing").inc()
                raise Refusal(
                    Outcome.ERROR,
                    "secret_missing",
                    f"The secret for {call.target.host} cannot be used, so nothing was sent.",
                    f"At {entry.rule}, {kept.fault}.",
                    status=503,
                    rule=entry.rule,
                )
        given = entry.given.value if entry.given else None
        if not (entry.secret.oauth and entry.tokens):
            return given or ""
        held = entry.tokens.value or Tokens()
        token = await self.refresher.token(call, entry.secret.oauth, given, held)
        if token != held.access:
            self.vault.learn(call.target.host, token)
        return token


class MaskStage(Stage):
    """Hides any secret that a site echoes, and refuses an unpaid reply that cannot be searched.

    Any host's reply is searched for every long value, since a site may pass one on.
    """

    def __init__(self, vault: Vault, clock: Clock, metrics: Metrics, memory: Shares) -> None:
        self._vault, self._metrics, self._memory = vault, metrics, memory
        self._queue, self._beyond = KeyedLocks(), KeyedLocks()  # by agent
        self._withheld = WithheldFiles(clock)
        self._echoes = metrics.counter(
            "secret_echoes_total", "Replies in which a secret was masked.", "site"
        )

    async def handle(self, call: Call, rest: Rest) -> Reply:
        if relay := self._vault.entries and call.transfer.on_interim:
            call.transfer.on_interim = partial(self._mask_interim, call, relay)
        uncompressed = call.request.upgrade and self._vault.entries
        reply = await rest(replies.without_extensions(call) if uncompressed else call)
        if mask := self._vault.mask_for(call):
            with reply:
                await self._mask(call, reply, mask)
        return reply

    def _mask_interim(
        self, call: Call, relay: Callable[[int, Headers], None], status: int, headers: Headers
    ) -> None:
        relay(status, replies.masked_fields(headers, self._vault.mask_for(call)))

    async def _mask(self, call: Call, reply: Reply, mask: Mask) -> None:
        length = whole_length(reply.status, reply.headers)
        watch, paid = self._watch(call, reply, length), call.decision.add_payment is not None
        if replies.is_part(reply) and self._withheld.has(call.target, length):
            if not paid:
                raise replace(in_an_archive(), upstream_status=reply.status)
            reply.break_off(in_an_archive())  # a payment is settled by its reply's head
        if self._vault.own_mask(call):
            entries = self._vault.of_host.get(call.target.host, {}).values()
            replies.strip_head(reply, {name for entry in entries for name in entry.cookies})
        replies.mask_head(reply, mask, watch.on_echo)
        await replies.mask_body(call, reply, mask, watch, paid=paid)

    def _watch(self, call: Call, reply: Reply, length: int | None) -> Watch:
        agent = call.caller.agent
        memory = SearchMemory(self._memory.lease(agent), self._beyond(agent))
        reply.closers.append(memory.close)
        return Watch(
            on_echo=cache(partial(self._echoed, call)),  # once for a reply
            on_unread=partial(_note_unread, call),
            on_withheld=partial(self._withheld.add, call.target, length),
            latest=partial(self._vault.mask_for, call),
            hold=memory.hold,
            hold_windows=memory.hold_windows,
            pause=AgentShare(queue=self._queue(agent)).pause,
        )

    def _echoed(self, call: Call) -> None:
        call.trace.note("echo", "a secret in the reply was masked")
        self._echoes.labels(self._metrics.site(call.target.site)).inc()


def _note_unread(call: Call) -> None:
    call.trace.note("masking", "incomplete: part of an archive was not searched")
