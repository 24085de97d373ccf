"""One payment, from its reservation to the last byte of what it bought.

The ledger must stay true when the client leaves at any point. So `Purchase.run` is a task of its
own that no client can cancel: it hands the reply over, waits until the door has closed it, and
always ends by releasing the payment.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gateway.model.call import Door
from gateway.model.message import Headers, Reply
from gateway.model.networks import BY_NAME
from gateway.model.outcome import Outcome, Refusal
from gateway.payments import ledger, redirects, reservations
from gateway.payments.metrics import PaymentMetrics
from gateway.payments.model import Payment, Rail, State
from gateway.payments.rails import crawl, mpp, wire, x402
from gateway.payments.unclaimed import Unclaimed
from gateway.payments.wallet import Key
from gateway.pipeline.stage import Rest
from gateway.policy.source import PolicySource
from gateway.store.database import Store, StoreUnavailable
from gateway.util.clock import Clock
from gateway.util.tasks import Tasks

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 1
_SPENT_NOTE = (
    "A payment was sent for this, but you have not received the content. Do not guess what it "
    "says. Tell your user. Repeating the request never pays again without a person's approval."
)


def in_progress(seconds: float) -> Refusal:
    return Refusal(
        Outcome.RATE_LIMITED,
        "payment_in_progress",
        f"The same request is already being paid for, and did not end within {seconds:g} s.",
        "Raise payments.max_wait to wait longer.",
        retry_after=5,
    )


class Purchase:
    def __init__(
        self,
        policy: PolicySource,
        store: Store,
        clock: Clock,
        tasks: Tasks,
        order: reservations.Order,
        key: Key | None,
        rest: Rest,
        view: Callable[[], Awaitable[Mapping[str, Any]]],
        unclaimed: Unclaimed,
        metrics: PaymentMetrics,
    ) -> None:
        self._policy, self._store, self._clock, self._tasks = policy, store, clock, tasks
        self._order, self._call, self._key = order, order.call, key
        self._rest, self._unclaimed, self._metrics = rest, unclaimed, metrics
        self._view = view
        # Cancelled when the client leaves. Otherwise it gets the reply, or the refusal.
        self.result: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._sent_before = self._call.transfer.attempts_sent
        self._committed = self._paid = False
        self._payment: Payment | None = None

    async def run(self, turn: asyncio.Lock) -> None:
        """`turn` is shared by identical requests, each of which must know how the last ended."""
        patience = self._policy.settings.payments.max_wait
        deadline = asyncio.get_running_loop().time() + patience
        try:
            try:
                async with asyncio.timeout_at(deadline):
                    await turn.acquire()
            except TimeoutError:
                raise in_progress(patience) from None
            try:
                await self._buy(deadline, patience)
            finally:
                turn.release()
        except Exception as error:
            if not self.result.done():
                self.result.set_exception(error)
            elif not isinstance(error, Refusal):
                raise
        finally:
            self.result.cancel()

    @property
    def _has_left(self) -> bool:
        return self._call.transfer.attempts_sent > self._sent_before

    def name_payment(self, refusal: Refusal) -> None:
        """Tell the agent of a payment that has left, with the refusal that it gets in return."""
        if self._payment and self._has_left and "payment" not in refusal.fields:
            state = State.PAID if self._paid else State.UNKNOWN
            payment = self._payment.for_agent() | {"state": state}
            refusal.fields, refusal.note = {**refusal.fields, "payment": payment}, _SPENT_NOTE

    async def _buy(self, deadline: float, patience: float) -> None:
        order, may_resend = self._order, True
        while not self.result.done():
            if kept := self._unclaimed.take(order.key, self._call.caller.principal):
                await self._release(kept[0], "", await self._deliver(*kept))
                return
            answer = await self._store.write(
                reservations.reserve, order, self._clock.now(), may_resend=may_resend
            )
            if answer.ticket:
                earlier = {"payment": answer.earlier.for_agent()} if answer.earlier else {}
                raise answer.ticket.refusal(**earlier)
            if answer.payment:
                try:
                    await self._pay(answer.payment)
                    return
                except Refusal as refusal:
                    if refusal.reason != "payment_rejected" or answer.payment.valid_before is None:
                        raise
                    may_resend = False  # the old authorization is no use, so ask a person
            elif not answer.busy:
                order = replace(order, view=await self._view())
            elif asyncio.get_running_loop().time() > deadline:
                raise in_progress(patience)
            else:  # another replica has it
                await asyncio.sleep(_POLL_SECONDS)

    async def _pay(self, payment: Payment) -> None:
        self._call.trace.note("payment", payment.id)
        self._payment, self._committed = payment, False
        self._sent_before = self._call.transfer.attempts_sent
        self._paid = payment.state is State.PAID
        cause, delivered = "the client left", False
        try:
            async with asyncio.timeout(None) as limit:
                delivered = await self._exchange(payment, limit)
        except TimeoutError:
            pass
        except Refusal as refusal:
            cause = refusal.reason
            self.name_payment(refusal)
            raise
        except BaseException:
            cause = "the gateway stopped or failed"
            raise
        finally:
            await self._release(payment, cause, delivered)

    async def _exchange(self, payment: Payment, limit: asyncio.Timeout) -> bool:
        def client_left(result: asyncio.Future[Reply]) -> None:
            # Once the payment may be out, what it buys is worth waiting for.
            if result.cancelled():
                stopped = self._call.decision.refusal and not self._has_left
                grace = (
                    self._policy.settings.payments.max_wait
                    if self._committed and not stopped
                    else 0
                )
                with suppress(RuntimeError):  # the exchange ended first
                    limit.reschedule(asyncio.get_running_loop().time() + grace)

        self.result.add_done_callback(client_left)
        self._call.decision.add_payment = lambda headers: self._prepare(payment, headers)
        try:
            reply = await self._rest(self._call)
        finally:
            if payment.state is State.RESERVED and self._has_left:
                self._metrics.sent(payment)
        try:
            payment = await self._record(payment, reply)
            self._paid = payment.state is State.PAID
            if reply.status == 402:
                raise _rejected(payment, reply)
            if reply.status >= 400 and self._call.door is not Door.PROXY:
                raise Refusal.by_site(reply.verdict, reply.status)  # so that it names the payment
            if not self.result.done():
                return await self._deliver(payment, reply)
            if reply.status < 400:
                principal = self._call.caller.principal
                await self._unclaimed.keep(self._order.key, principal, payment, reply)
            return False
        finally:
            reply.close()

    async def _prepare(self, payment: Payment, headers: Headers) -> Sequence[str]:
        offer = self._order.offer
        if offer.rail is Rail.MPP and mpp.header(offer.echo) in headers:
            detail = "The payment needs the Authorization header, which a secret already uses."
            raise Refusal(Outcome.PAYMENT, "no_payable_offer", detail)
        if self.result.done():
            raise Refusal(Outcome.ERROR, "client_left", "The client left before anything was paid.")
        if self._policy.current.digest != self._order.policy.digest:  # any file may hold a budget
            raise reservations.lapsed("The policy")
        self._committed = True
        payment, echo = await self._store.write(
            reservations.commit, self._order, payment.id, self._clock.now()
        )
        if not self._key:
            headers[crawl.HEADER] = echo["price"]
            return (crawl.HEADER,)
        name, value = await asyncio.to_thread(_credential, self._key, payment, echo)
        headers[name] = value
        return ()

    async def _record(self, payment: Payment, reply: Reply) -> Payment:
        headers, redirect_key = reply.headers, redirects.destination(self._call, reply)
        read = {Rail.CRAWL: crawl.receipt, Rail.MPP: mpp.receipt}.get(payment.rail, x402.receipt)
        cause = f"The site answered {reply.status}{_error_code(headers)} with no receipt."
        try:
            return await self._store.write(
                ledger.answered, payment.id, read(headers), cause, redirect_key
            )
        except StoreUnavailable:  # it is on record as sent, and what it bought must not be lost
            return payment

    async def _deliver(self, payment: Payment, reply: Reply) -> bool:
        """Give the reply to the door. True if it was content and the client got all of it."""
        call, source, closed, ended = self._call, reply.source, asyncio.Event(), False

        async def watched() -> bytes:
            nonlocal ended
            piece = await source()
            ended = not piece
            return piece

        reply.source, reply.paid = watched, reply.status < 400
        reply.labels["Doorstep-Payment-Id"] = payment.id
        call.trace.note("payment", payment.id)
        reply.labels["Doorstep-Paid"] = str(payment.amount)
        call.trace.note("paid", str(payment.amount))
        reply.closers.append(closed.set)
        self.result.set_result(reply)
        await closed.wait()
        whole = ended or reply.status == 204 or reply.status >= 300  # these are all head
        return reply.paid and whole and not call.decision.failed

    async def _release(self, payment: Payment, cause: str, delivered: bool) -> None:
        call = self._call
        unsent, delivered_at = (
            not self._has_left,
            self._clock.now() if delivered else None,
        )

        async def write() -> bool:
            try:
                await self._store.write(
                    ledger.release, payment.id, call.id, unsent, cause, delivered_at
                )
            except StoreUnavailable:
                return False
            return True

        async def insist() -> None:
            while not await write():
                await asyncio.sleep(_RETRY_SECONDS)

        if not await write():
            self._tasks.spawn(insist())


def _credential(key: Key, payment: Payment, echo: Any) -> tuple[str, str]:
    authorization, signature = key.authorize(payment)
    if payment.rail is Rail.MPP:
        return mpp.credential(echo, authorization, signature, BY_NAME[payment.network].id)
    return x402.credential(echo, authorization, signature)


def _error_code(headers: Headers) -> str:
    code = wire.word(headers.get("crawler-error")) or x402.error(headers)
    return f" ({code})" if code else ""


def _rejected(payment: Payment, reply: Reply) -> Refusal:
    return Refusal(
        Outcome.PAYMENT,
        "payment_rejected",
        f"The site was sent {payment.amount} and answered 402 again{_error_code(reply.headers)}. "
        "The payment counts as spent until shown otherwise.",
        "Check the wallet with `doorstep wallet show`, then run `doorstep payments reconcile`.",
        source="site",
        upstream_status=402,
        note=_SPENT_NOTE,
        fields={"payment": payment.for_agent()},
    )
