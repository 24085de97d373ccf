"""Paid replies whose client left before they came, kept in memory for the same request."""

from dataclasses import dataclass

from gateway.model.body import nothing
from gateway.model.message import Reply
from gateway.payments.model import Payment
from gateway.policy.source import PolicySource
from gateway.util.clock import Clock


@dataclass(frozen=True, slots=True)
class _Parcel:
    payment: Payment
    reply: Reply
    size: int
    expires_at: float


class Unclaimed:
    def __init__(self, policy: PolicySource, clock: Clock) -> None:
        self._policy, self._clock = policy, clock
        self._parcels: dict[tuple[str, str], _Parcel] = {}
        self._size = 0  # of bodies still arriving too

    async def keep(self, key: str, principal: str, payment: Payment, reply: Reply) -> None:
        """Read the reply to its end and keep it, if there is room."""
        settings, body = self._policy.settings.payments, bytearray()
        try:
            while piece := await reply.read():
                body += piece
                self._size += len(piece)
                if self._size > settings.unclaimed_size:
                    return
        finally:
            self._size -= len(body)
        copy = Reply(reply.status, reply.phrase, reply.headers, nothing, reply.verdict)
        copy.unread(bytes(body))
        self.take(key, principal)
        size = len(body) + sum(len(name) + len(value) for name, value in reply.headers.items())
        expires_at = self._clock.steady() + settings.keep_unclaimed
        self._parcels[key, principal] = _Parcel(payment, copy, size, expires_at)
        self._size += size

    def take(self, key: str, principal: str) -> tuple[Payment, Reply] | None:
        if not (parcel := self._parcels.pop((key, principal), None)):
            return None
        self._size -= parcel.size
        return (parcel.payment, parcel.reply) if parcel.expires_at > self._clock.steady() else None

    def sweep(self) -> None:
        now = self._clock.steady()
        for name in [name for name, kept in self._parcels.items() if kept.expires_at <= now]:
            self.take(*name)
