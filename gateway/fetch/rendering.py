"""When fetch uses a browser: for scripts or a sign-in, never for a wall, and never to pay."""

from dataclasses import replace

from gateway.browser.render import DRAWING, Renderer
from gateway.fetch.bodies import unusable
from gateway.fetch.extract.document import SNIFF, Document, Media, media_of, media_type
from gateway.fetch.job import FetchJob
from gateway.fetch.pages import FetchedPage, Hop
from gateway.model.outcome import OK, Outcome, Refusal
from gateway.model.stored_response import StoredResponse
from gateway.model.target import Target
from gateway.payments.paid_replies import PageAddress
from gateway.policy.policy import Policy
from gateway.walls.shells import MENUS_ONLY

_MUCH = 3000  # characters
_WITHHELD = (Outcome.WALL, Outcome.LOGIN, Outcome.PAYWALL)
_ONLY_BY_ASKING = (
    "The page is empty until a browser runs its scripts. Do not guess or invent what it says. "
    "A person approves each request to this site, so fetch it again with `render: always`."
)
_NO_BROWSER = (
    "The page is empty until a browser runs its scripts, and the gateway has no browser. Do not "
    "guess or invent what it says. Tell your user what `mend` says."
)


async def load(job: FetchJob, renderer: Renderer, policy: Policy, target: Target) -> FetchedPage:
    asked = job.asked
    # An approval is good for one request, so a look beforehand would use up the browser's.
    one_chance = policy.rules(job.caller.agent, "GET", target).access == "ask"
    if asked.session or (asked.render == "always" and one_chance):
        if not await job.paid.find(PageAddress(job.caller.principal, target.url)):
            try:
                return await _render(job, renderer, target)
            except Refusal as refusal:
                if refusal.outcome is not Outcome.PAYMENT:
                    raise
        job.hops.clear()
        return await job.follow(target)
    try:
        page = await job.follow(target)
    except Refusal as refusal:
        if asked.render == "always" and _is_drawing(refusal):
            return await _render(job, renderer, job.hops.pop().target)
        if refusal.outcome is not Outcome.NEEDS_JS or asked.render == "never":
            raise
        return await _render_shell(job, renderer, refusal)
    is_html = media_of(page.copy.content_type, page.copy.body[:SNIFF]) is Media.HTML
    if not is_html or page.copy.kept_until:
        return page
    if asked.render == "always":
        return await _render(job, renderer, job.hops.pop().target)
    doubtful = page.document.routed or _is_mostly_hidden(page.document)
    if asked.render == "auto" and doubtful and not page.hops[-1].approved:
        try:
            return await _render(job, renderer, job.hops.pop().target)
        except Refusal as refusal:
            if refusal.outcome in _WITHHELD:
                raise
    return page


def _is_drawing(refusal: Refusal) -> bool:
    """Fetch has no reader for SVG, but a browser shows its words."""
    return refusal.reason == "unsupported_type" and DRAWING in refusal.detail


def _is_mostly_hidden(document: Document) -> bool:
    """Pages hide their text until a font or a script has loaded, and only a browser can tell."""
    return document.scripted and document.hidden_chars > max(_MUCH, 3 * len(document.text))


async def _render_shell(job: FetchJob, renderer: Renderer, shell: Refusal) -> FetchedPage:
    hop = job.hops.pop()
    if hop.approved:
        raise replace(shell, note=_ONLY_BY_ASKING)
    try:
        return await _render(job, renderer, hop.target)
    except Refusal as refusal:
        if refusal.reason != "no_browser" or job.asked.render == "always":
            raise
        mend = refusal.mend or "Install Chromium on the gateway's machine."
        raise replace(shell, mend=mend, note=_NO_BROWSER) from None


async def _render(job: FetchJob, renderer: Renderer, target: Target) -> FetchedPage:
    step: FetchedPage | Target = target
    while isinstance(step, Target):  # a stub may wait longer to forward than a render waits
        step = await _show(job, renderer, step)
    step.rendered, step.fragment = True, job.fragment
    return step


async def _show(job: FetchJob, renderer: Renderer, target: Target) -> FetchedPage | Target:
    job.new_call(target)  # which a refusal names
    async with job.in_time():
        rendered = await renderer.render(
            replace(job.caller, may_pay=False),
            target,
            session=job.asked.session,
            seconds=max(0.0, job.remaining) * 0.8,  # the rest is for reading what it rendered
            limit=job.limits.max_size,
            fragment=job.fragment,
        )
    call, served = job.new_call(rendered.target), f"rendered from request {rendered.request_id}"
    call.transfer.status = rendered.reply.status
    # The browser's own request was approved, if it had to be.
    async with job.serving(call, Hop(rendered.target, True), rendered.reply, served) as reply:
        approved = call.rules.access == "ask"
        job.hops += [Hop(each, approved) for each in dict.fromkeys((target, rendered.target))]
        # Whatever its scripts made of it, a wall stays a wall.
        if reply.verdict.outcome is Outcome.WALL or reply.status >= 400:
            raise job.refusal(reply, reply.verdict)
        kind, body = reply.headers.get("Content-Type", ""), rendered.body
        if body is None:
            kind, body = "text/html; charset=utf-8", rendered.html.encode(errors="replace")
        elif reply.verdict.outcome is Outcome.OK and not media_of(kind, body[:SNIFF]):
            detail = f"The reply is a file of {media_type(kind) or 'binary data'}, not text."
            mend = "Download it with the session's `navigate`, or through the proxy."
            raise unusable("unsupported_type", detail, reply.status, mend)
        job.hold(len(body))
        copy = StoredResponse(reply.status, kind, body, signals=rendered.signals)
        job.sheets = {}  # the browser has applied them
        document, verdict = await job.read(call, reply, copy)
        if verdict.reason == MENUS_ONLY and not document.empty:  # so that is all there is to it
            verdict = OK
        onward = job.forwarded(call, reply, document, verdict)
        return onward or await job.page(reply, copy, document, verdict)
