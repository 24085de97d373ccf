"""Answering a 402: read the offers, pick one, and pay it or say why not."""

import asyncio
import os
from functools import partial
from weakref import WeakValueDictionary

from gateway.approvals.fingerprint import body_digest
from gateway.approvals.preview import RequestPreview
from gateway.model.exchange import Attempt, Exchange, Reply
from gateway.model.outcome import OperatorError, Outcome, Refusal
from gateway.model.rules import Kind
from gateway.payments import ledger, offers, own_payments, reconcile
from gateway.payments.metrics import Metrics
from gateway.payments.model import WALLET_RAILS, Offer, Rail
from gateway.payments.purchase import Purchase
from gateway.payments.rails import mpp
from gateway.payments.redirects import PaidRedirects
from gateway.payments.reservations import Order
from gateway.payments.unclaimed import Unclaimed
from gateway.payments.wallet import Wallet
from gateway.runtime import Runtime

_UPKEEP_SECONDS = ledger.LEASE / 3
_RECONCILE_SECONDS = 60
_STOP_SECONDS = 5


class PaymentStage:
    def __init__(self, rt: Runtime, preview: RequestPreview) -> None:
        self._rt, self._preview = rt, preview
        self._wallet = Wallet(rt.home)
        self._unclaimed = Unclaimed(rt)
        self._redirects = PaidRedirects(rt.store)
        self._metrics = Metrics(rt)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._running: dict[str, asyncio.Task[None]] = {}
        rt.on_start.append(self._start)
        rt.on_stop.append(self._stop)
        rt.every(_UPKEEP_SECONDS, self._upkeep)
        rt.every(_RECONCILE_SECONDS, self._reconcile)

    async def send(self, ex: Exchange, attempt: Attempt) -> Reply:
        """Send the request, and where the site asks a price that may be paid, send it paid."""
        settings = self._rt.settings
        if own_payments.screen(ex, settings.payments) or _loaded_by_a_page(ex):
            return await attempt(ex, None)
        if ex.body and not self._why_unpayable(ex):
            ex.body.keep(settings.limits.kept_body)
        reply = await attempt(ex, None)
        # An agent that sent a licence token of its own needs to see why it was turned down.
        if reply.status == 402 or (reply.status == 401 and "Authorization" not in ex.headers):
            reply = await self._answer(ex, reply, attempt)
        if 300 <= reply.status < 400:
            try:
                await self._redirects.extend(ex, reply)
            except BaseException:
                reply.close()
                raise
        return reply

    async def _answer(self, ex: Exchange, reply: Reply, attempt: Attempt) -> Reply:
        settings = self._rt.settings
        try:
            found = await offers.read(ex, reply, settings.payments)
        except BaseException:
            reply.close()
            raise
        own = own_payments.pays_for_itself(ex, settings.payments)
        if not found or (own and any(offer.rail is not Rail.CRAWL for offer in found)):
            return reply
        reply.close()
        found = [
            offers.vet(each, ex, self._rt.policy.current, self._rt.clock.now()) for each in found
        ]
        try:
            return await self._buy(ex, found, attempt)
        except Refusal as refusal:
            refusal.fields = {"offers": [offer.shown() for offer in found], **refusal.fields}
            if refusal.outcome is Outcome.PAYMENT:
                refusal.upstream_status = reply.status
            raise

    def _why_unpayable(self, ex: Exchange) -> tuple[str, str] | None:
        """Why nothing can be bought for this request, whatever is offered."""
        if not self._rt.settings.payments.budget:
            return "no_budget", "Nothing is paid until payments.budget is set."
        if ex.target.scheme != "https":
            return "insecure_payment", "A payment never travels over plain HTTP."
        if not ex.caller.may_pay:
            return "not_payable", "Nothing more may be bought on the way to this page."
        if ex.upgrade or ex.method in ("HEAD", "OPTIONS"):
            return "not_payable", "HEAD, OPTIONS and WebSocket requests are never paid for."
        return None

    async def _buy(self, ex: Exchange, found: list[Offer], attempt: Attempt) -> Reply:
        """Marks in `found` each offer that turns out not to be payable."""
        offer, key = offers.choose(found), None
        if hindrance := self._why_unpayable(ex):
            raise _unpaid(found, *hindrance)
        if offer and offer.rail in WALLET_RAILS:
            try:
                key = await asyncio.to_thread(self._wallet.key)
            except OperatorError as error:
                found[:] = offers.block(found, str(error), WALLET_RAILS)
                if not (offer := offers.choose(found)):
                    raise _unpaid(found, "no_wallet", str(error)) from None
        if not offer or not offer.price:
            why = " ".join(dict.fromkeys(each.obstacle or "" for each in found))
            raise _unpaid(found, "no_payable_offer", why)
        limit = self._rt.settings.limits.kept_body
        if (body := await ex.body.whole(limit) if ex.body else b"") is None:
            why = f"A body of more than {limit} bytes (limits.kept_body) cannot be sent again."
            raise _unpaid(found, "body_too_large", why)
        digest = await asyncio.to_thread(body_digest, ex.headers, body)
        payer = nonce = None
        if key:
            payer = key.address
            nonce = mpp.nonce(offer.echo) if offer.rail is Rail.MPP else "0x" + os.urandom(32).hex()
        policy, url = self._rt.policy.current, self._preview.url(ex)
        order = Order(ex, policy, offer, offer.price, digest, payer, nonce, url)
        view = partial(self._preview.view, ex, body, headers=False)
        return await self._see_through(
            order, Purchase(self._rt, order, key, attempt, view, self._unclaimed, self._metrics)
        )

    async def _see_through(self, order: Order, purchase: Purchase) -> Reply:
        turn, result = self._turns.setdefault(order.key, asyncio.Lock()), purchase.result
        task = self._running[order.ex.id] = self._rt.tasks.spawn(purchase.run(turn))
        task.add_done_callback(lambda _: self._running.pop(order.ex.id, None))
        try:
            return await result
        except asyncio.CancelledError:
            if order.ex.refusal:  # a new policy cut it off
                purchase.name_payment(order.ex.refusal)
            if result.done() and not result.cancelled() and not result.exception():
                result.result().close()  # handed over just as the client left
            raise

    async def _start(self) -> None:
        rt = self._rt
        # With a store of its own, whatever is still held was held by this gateway's last run.
        await rt.store.write(ledger.recover, rt.clock.now() if rt.store.shared else float("inf"))

    async def _stop(self) -> None:
        if self._running:
            await asyncio.wait(self._running.values(), timeout=_STOP_SECONDS)

    async def _upkeep(self) -> None:
        rt = self._rt
        self._unclaimed.sweep()
        if self._running:
            await rt.store.write(ledger.renew, list(self._running), rt.clock.now())
        if await rt.store.read(ledger.abandoned, rt.clock.now()):
            await rt.store.write(ledger.recover, rt.clock.now())

    async def _reconcile(self) -> None:
        if self._rt.settings.payments.rpc:
            await reconcile.in_background(self._rt.store, self._rt.settings)


def _loaded_by_a_page(ex: Exchange) -> bool:
    """A page must not spend the budget by naming priced images or frames, on any kind of host."""
    return ex.kind is Kind.ASSET or ex.headers.get("Sec-Fetch-Dest", "document") != "document"


def _unpaid(found: list[Offer], reason: str, why: str) -> Refusal:
    found[:] = offers.block(found, why)
    price = min((offer.price for offer in found if offer.price), default=None)
    detail = f"The site asks for {price or 'payment'}, and nothing was paid."
    return Refusal(Outcome.PAYMENT, reason, detail, why, source="site")
