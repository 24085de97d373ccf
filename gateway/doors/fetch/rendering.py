"""When fetch uses a browser: for scripts or a sign-in, never for a wall, and never to pay."""

from dataclasses import replace

from gateway.doors.fetch.pages import Copy, Hop, Page
from gateway.doors.fetch.purchases import key_of
from gateway.doors.fetch.trip import Trip
from gateway.model.outcome import Outcome, Refusal
from gateway.model.target import Target
from gateway.reader.document import SNIFF, Media, media_of

_ONLY_BY_ASKING = (
    "The page is empty until a browser runs its scripts. Do not guess or invent what it says. "
    "A person approves each request to this site, so fetch it again with `render: always`."
)
_NO_BROWSER = (
    "The page is empty until a browser runs its scripts, and the gateway has no browser. Do not "
    "guess or invent what it says. Tell your user what `mend` says."
)


async def load(trip: Trip, target: Target) -> Page:
    asked, policy = trip.asked, trip.desk.services.rt.policy.current
    # An approval is good for one request, so a look beforehand would use up the browser's.
    one_chance = policy.rules(trip.caller.agent, "GET", target).access == "ask"
    if asked.session or (asked.render == "always" and one_chance):
        if not await trip.desk.purchases.find(key_of(trip.caller.principal, target.url)):
            try:
                return await _render(trip, target)
            except Refusal as refusal:
                if refusal.outcome is not Outcome.PAYMENT:
                    raise
        trip.hops.clear()
        return await trip.follow(target)
    try:
        page = await trip.follow(target)
    except Refusal as refusal:
        if refusal.outcome is not Outcome.NEEDS_JS or asked.render == "never":
            raise
        return await _render_shell(trip, refusal)
    is_html = media_of(page.copy.content_type, page.copy.body[:SNIFF]) is Media.HTML
    if asked.render == "always" and is_html and not page.copy.kept_until:
        return await _render(trip, trip.hops.pop().target)
    return page


async def _render_shell(trip: Trip, shell: Refusal) -> Page:
    hop = trip.hops.pop()
    if hop.approved:
        raise replace(shell, note=_ONLY_BY_ASKING)
    try:
        return await _render(trip, hop.target)
    except Refusal as refusal:
        if refusal.reason != "no_browser" or trip.asked.render == "always":
            raise
        mend = refusal.mend or "Install Chromium on the gateway's machine."
        raise replace(shell, mend=mend, note=_NO_BROWSER) from None


async def _render(trip: Trip, target: Target) -> Page:
    ex = trip.exchange(target)
    async with trip.in_time():
        rendered = await trip.desk.services.renderer.render(
            replace(trip.caller, may_pay=False),
            target,
            session=trip.asked.session,
            seconds=max(0.0, trip.remaining) * 0.8,  # the rest is for reading what it rendered
            limit=trip.limits.max_size,
        )
    seen, reply = rendered.exchange, rendered.reply
    ex.target, ex.rules, ex.upstream_status = rendered.target, seen.rules, reply.status
    with trip.desk.recording(ex, f"rendered from request {seen.id}"):
        approved = seen.rules.access == "ask"
        trip.hops += [Hop(each, approved) for each in dict.fromkeys((target, rendered.target))]
        # Whatever its scripts made of it, a wall stays a wall.
        if reply.verdict.outcome is Outcome.WALL or reply.status >= 400:
            raise trip.refusal(reply, reply.verdict)
        kind, body = reply.headers.get("Content-Type", ""), rendered.body
        if body is None:
            kind, body = "text/html; charset=utf-8", rendered.html.encode(errors="replace")
        trip.hold(len(body))
        copy = Copy(reply.status, kind, body, signals=seen.signals)
        page = await trip.page(reply, copy, *await trip.read(ex, reply, copy))
    page.rendered = True
    return page
