"""Requests under `access: ask`."""

import asyncio
import hashlib
import json
from dataclasses import replace

import sqlalchemy as sa

from gateway.approvals import allowances, tickets
from gateway.approvals.fingerprint import fingerprint
from gateway.approvals.model import APPROVED_REQUEST, ApprovalRequest, State, Ticket, TicketKind
from gateway.approvals.preview import RequestPreview
from gateway.model.exchange import Exchange
from gateway.model.outcome import Outcome, Refusal
from gateway.policy.schema.approvals import Approvals
from gateway.runtime import Runtime
from gateway.store.database import lock
from gateway.store.tables.approvals import approvals
from gateway.util.tasks import uninterrupted

_RESENT_FOR = "resent_for_payment"
_c = approvals.c


class ApprovalStage:
    def __init__(self, rt: Runtime, preview: RequestPreview) -> None:
        self._rt, self._preview = rt, preview
        self._policies = [rt.policy.current.digest]  # since allowances were last ended, in order
        self._ending = asyncio.Lock()
        rt.policy.listeners.append(self._on_policy)
        rt.on_start.append(self._end_allowances)
        rt.on_sync.append(self._end_allowances)
        rt.every(1, self._end_allowances)

    async def check(self, ex: Exchange) -> None:
        """Let the request through only on a person's word."""
        rt = self._rt
        if ex.rules.report_only:
            detail = "A person would have to approve this request."
            return ex.refuse(Refusal(Outcome.APPROVAL, "request_approval", detail))
        if ex.notes.pop("rule_allowed_by", None):
            ex.notes.pop(APPROVED_REQUEST, None)
        elif APPROVED_REQUEST in ex.notes:
            return None  # it is being judged again, and still holds its approval
        await self._end_allowances()
        policy = rt.policy.current
        # Asked afresh: the rule may have moved while the request waited for robots.txt.
        rules = policy.rules(ex.caller.agent, ex.method, ex.target)
        rule_id = allowances.rule_id(policy, rules)
        allowed, contested = await rt.store.read(_allowance, ex, rule_id, rt.clock.now())
        # With no ticket to compare it with, or too large to have one, a body streams on.
        body = await self._body(ex) if contested or not allowed else None
        if body is not None:
            ask = await self._ask(ex, body, rule_id, allowances.covers(policy, rules))
            allowed = None if ex.ask_each else allowed
            await uninterrupted(self._consult(ex, ask, body, allowed))
        elif not allowed:
            raise _too_large(rt.settings.limits.kept_body)
        if allowed:
            ex.allowance = ex.notes["rule_allowed_by"] = allowed
        return None

    async def _consult(
        self, ex: Exchange, ask: ApprovalRequest, body: bytes, allowed: str | None
    ) -> None:
        rt, work = self._rt, _under_allowance if allowed else _answer
        while (
            answer := await rt.store.write(work, ask, rt.settings.approvals, rt.clock.now())
        ) is None:
            view = await self._preview.view(ex, body, headers=True)
            ask = replace(ask, view=view, url=self._preview.url(ex))
        if isinstance(answer, Ticket):
            ex.notes["approval"] = answer.id
            raise replace(answer.refusal(), rule=ex.rules.sources["access"])
        ex.notes.update(answer)

    async def allowed(self) -> set[str]:
        """The ids of the allowances in force."""
        rt = self._rt
        await self._end_allowances()
        rows = await rt.store.read(allowances.in_force, rt.policy.current.digest, rt.clock.now())
        return {row["id"] for row in rows}

    def settle(self, ex: Exchange) -> None:
        """A request refused or given up before any of it left has not used its approval."""
        if not ex.sent and APPROVED_REQUEST in ex.notes and (ex.refusal or "ended" in ex.notes):
            self._rt.tasks.spawn(
                self._rt.store.write(_give_back, dict(ex.notes), self._rt.clock.now())
            )

    async def _body(self, ex: Exchange) -> bytes | None:
        return await ex.body.whole(self._rt.settings.limits.kept_body) if ex.body else b""

    async def _ask(self, ex: Exchange, body: bytes, rule_id: str, covers: str) -> ApprovalRequest:
        key = (ex.upgrade, *await asyncio.to_thread(fingerprint, ex.headers, body))
        if ex.caller.person:  # not even a hash of what a person typed is kept
            key = ("person", ex.caller.session)
        without_headers = json.dumps([ex.method, ex.target.url, *key[:2]]).encode()
        action = "open a WebSocket to" if ex.upgrade else f"send a {ex.method} to"
        return ApprovalRequest.of(
            TicketKind.REQUEST,
            ex,
            key,
            f"{action} {ex.target.host}",
            size=len(body),
            rule=ex.rules.sources["access"],
            rule_id=rule_id,
            covers=covers,
            ask_each=ex.ask_each,
            request_sha256=hashlib.sha256(without_headers).hexdigest(),
        )

    def _on_policy(self) -> None:
        self._policies.append(self._rt.policy.current.digest)

    async def _end_allowances(self) -> None:
        async with self._ending:
            while self._policies:
                rt = self._rt
                await rt.store.write(allowances.end_others, self._policies[0], rt.clock.now())
                del self._policies[0]


def _too_large(limit: int) -> Refusal:
    return Refusal(
        Outcome.DENIED,
        "body_too_large",
        f"This request needs approval, and its body is over the {limit:,} bytes "
        "that can be kept for a person to see.",
        "Raise limits.kept_body.",
        status=413,
    )


def _allowance(
    conn: sa.Connection, ex: Exchange, rule_id: str, now: float
) -> tuple[str | None, bool]:
    """The allowance that covers the request, and whether a ticket may have a say in it too."""
    if ex.ask_each or not (allowed := allowances.covering(conn, ex.caller, rule_id, now)):
        return None, False
    return allowed, bool(tickets.standing(conn, ex.caller.agent, ex.method, ex.target.site, now))


def _under_allowance(
    conn: sa.Connection, ask: ApprovalRequest, _limits: Approvals, now: float
) -> Ticket | dict[str, str] | None:
    """A denial outranks the allowance, and the request uses up the ticket that it had."""
    lock(conn, tickets.TOPIC)
    exact, request = tickets.current(conn, ask, now), ask.details["request_sha256"]
    if exact and exact.state is State.DENIED:
        return exact
    if exact and tickets.consume(conn, exact.id, now):
        return {APPROVED_REQUEST: exact.id}
    like = tickets.standing(conn, ask.caller.agent, ask.method, ask.site, now)
    if denial := allowances.denial(like, request):
        return denial
    own = [t for t in like if t.principal == ask.caller.principal]
    alike = [t for t in own if t.details.get("request_sha256") == request]
    for ticket in [exact] if exact else alike:
        if tickets.consume(conn, ticket.id, now):
            return {APPROVED_REQUEST: ticket.id}
        tickets.withdraw(conn, ticket.id, "The request was sent under an allowed rule.", now)
    return {}


def _answer(
    conn: sa.Connection, ask: ApprovalRequest, limits: Approvals, now: float
) -> Ticket | dict[str, str] | None:
    """Notes for a request that may pass, the ticket in its way, or None if a view is needed."""
    lock(conn, tickets.TOPIC)
    ticket = tickets.current(conn, ask, now)
    if ticket:
        return {APPROVED_REQUEST: ticket.id} if tickets.consume(conn, ticket.id, now) else ticket
    # The request was approved and sent, and the site named a price. Approving that payment lets
    # the same request go once more.
    sent = sa.select(_c.id).where(_c.binding == ask.binding, _c.state == State.USED.value)
    for payment in tickets.select(conn, now, _c.follows.in_(sent), _c.expires_at > now):
        if payment.state in (State.PENDING, State.DENIED):
            return payment
        if payment.state is State.APPROVED and payment.follows:
            conn.execute(approvals.update().where(_c.id == payment.id).values(follows=None))
            tickets.record(conn, "resent", payment, request_approval=payment.follows)
            return {APPROVED_REQUEST: payment.follows, _RESENT_FOR: payment.id}
    tickets.check_room(conn, ask.caller.agent, limits, now)
    return None if ask.view is None else tickets.obtain(conn, ask, limits, now)


def _give_back(conn: sa.Connection, notes: dict[str, str], now: float) -> None:
    lock(conn, tickets.TOPIC)
    if payment := notes.get(_RESENT_FOR):
        link = approvals.update().where(_c.id == payment)
        conn.execute(link.values(follows=notes[APPROVED_REQUEST]))
    else:
        tickets.give_back(conn, notes[APPROVED_REQUEST], now)
