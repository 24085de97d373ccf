"""From a request's rules to what it waits for, and to the refusal when that takes too long."""

import math
from functools import lru_cache

from gateway.model.call import Call
from gateway.model.outcome import Outcome, Refusal
from gateway.model.rules import Kind, Pace
from gateway.pacing.buckets import RateLimit
from gateway.pacing.credentials import fingerprint
from gateway.pacing.holds import Hold, HoldKey
from gateway.pacing.queues import Constraints, WaitTooLong
from gateway.policy.mends import narrowest
from gateway.policy.policy import Policy
from gateway.policy.schema import Settings

_ROBOTS_HOPS = 6
# For each kind of limit: the refusal's reason, what it calls the limit, and the setting.
_LIMITS = {
    "rate": ("site_rate", "the site's rate", "rate"),
    "robots": ("site_rate", "the site's rate", "rate"),
    "agent": ("agent_rate", "this agent's rate on the site", "rate"),
    "overall": ("agent_rate", "this agent's overall rate", "rate"),
    "assets": ("asset_rate", "the site's rate for assets", "asset_rate"),
    "programs": ("program_rate", "the site's rate for programs and data", "program_rate"),
    "delay": ("crawl_delay", "the Crawl-delay in its robots.txt", None),
    "slowed": ("slowed_down", "the slower pace that the site has asked for", None),
}


def constraints_of(call: Call, settings: Settings) -> tuple[str, Constraints]:
    """The request's queue and constraints. Its own 429 sets the first of its holds."""
    rules, site = call.rules, call.target.site
    if call.kind is Kind.PAGE and not (rules.agent_pace or call.decision.crawl_delay):
        return _plain_page(site, rules.pace, rules.concurrency, rules.max_wait)
    pages = HoldKey("site", site)
    if call.kind is Kind.ASSET:
        assets = HoldKey("assets", site)
        limits = _limit("assets", site, rules.asset_pace)
        most = rules.asset_concurrency or (settings.manners.asset_concurrency if limits else None)
        return "assets", Constraints(limits, most, (assets, pages), assets, rules.max_wait)
    if call.kind is Kind.PROGRAM and rules.program_pace:
        return "programs", program_constraints(call)
    limits = page_limits(call)
    if call.kind is Kind.PAGE or call.kind is Kind.PROGRAM:
        return "pages", Constraints(limits, rules.concurrency, (pages,), pages, rules.max_wait)
    if call.kind is Kind.TUNNEL:
        return "tunnels", Constraints(limits, rules.concurrency, max_wait=rules.max_wait)
    api = HoldKey("api", call.target.host, fingerprint(call, settings, cookies=False))
    return "api", Constraints(limits, rules.concurrency, (api,), api, rules.max_wait)


@lru_cache(maxsize=4096)
def _plain_page(
    site: str, pace: Pace | None, concurrency: int | None, max_wait: float
) -> tuple[str, Constraints]:
    pages = HoldKey("site", site)
    return "pages", Constraints(_limit("rate", site, pace), concurrency, (pages,), pages, max_wait)


def program_constraints(call: Call) -> Constraints:
    """A page's, with `program_rate` in the place of `rate`."""
    rules, pages = call.rules, HoldKey("site", call.target.site)
    others = tuple(limit for limit in page_limits(call) if limit.kind != "rate")
    limits = _limit("programs", call.target.site, rules.program_pace) + others
    return Constraints(limits, rules.program_concurrency, (pages,), pages, rules.max_wait)


def robots_constraints(call: Call) -> Constraints:
    """robots.txt has an allowance of its own, or the page that needs it would wait an interval."""
    rules, site = call.rules, call.target.site
    own = _limit("robots", site, rules.pace)
    limits = tuple(limit._replace(burst=max(limit.burst, _ROBOTS_HOPS)) for limit in own)
    scopes = ("assets", "site") if call.decision.style_sheet else ("site",)
    holds = tuple(HoldKey(scope, site) for scope in scopes)
    return Constraints(limits, rules.concurrency, holds, None, rules.max_wait)


def page_limits(call: Call) -> tuple[RateLimit, ...]:
    limits = _limit("rate", call.target.site, call.rules.pace)
    if call.rules.agent_pace:
        limits += _limit("agent", f"{call.target.site} {call.caller.agent}", call.rules.agent_pace)
    if call.decision.crawl_delay > 0:
        limits += (RateLimit(f"delay {call.target.authority}", call.decision.crawl_delay, 1),)
    return limits


def _limit(kind: str, whose: str, pace: Pace | None) -> tuple[RateLimit, ...]:
    if pace is None or pace.per_second == math.inf:
        return ()
    return (RateLimit(f"{kind} {whose} {pace.scope}", 1 / pace.per_second, pace.burst),)


def refusal_of(policy: Policy, call: Call, too_long: WaitTooLong, now: float) -> Refusal:
    cause, site = too_long.cause, call.target.site
    if isinstance(cause, Hold):
        left = max(0.0, cause.until - now)
        return Refusal(
            Outcome.RATE_LIMITED,
            "held",
            f"{cause.place} is being left alone because {cause.why}. "
            f"The hold on its {cause.covers} has {math.ceil(left)} s left.",
            f"It ends by itself; `doorstep holds clear {cause.place}` lifts it sooner.",
            retry_after=left,
        )
    longer = f"longer than max_wait ({call.rules.max_wait:g} s)"
    key: str | None
    if cause is None:
        reason, key = "concurrency", "concurrency"
        if call.kind is Kind.ASSET and not call.rules.asset_concurrency:
            key = "manners.asset_concurrency"
        detail = f"{site} has had as many requests in progress as it may for {longer}."
    else:
        reason, name, key = _LIMITS[cause.kind]
        detail = (
            f"A turn at {site} is {too_long.wait:.1f} s away, which would mean waiting {longer}. "
            f"The limit is {name}: {rate_text(cause.interval)}."
        )
    if call.decision.prepaid is not None:
        detail += " The request reached the site on other terms, but its reply counts as a page."
    lead = f"Send fewer at once{f', or raise `{key}`' if key else ''}. To queue for longer"
    enough = 2 * math.ceil(max(too_long.wait, call.rules.max_wait, 1))
    return Refusal(
        Outcome.RATE_LIMITED,
        reason,
        detail,
        narrowest(policy, call, "max_wait", enough, lead, any_path=True),
        rule=None if reason == "agent_rate" else call.rules.sources.get(key or "max_wait"),
        retry_after=too_long.wait or 1,
    )


def rate_text(interval: float) -> str:
    return f"{1 / interval:.4g}/s" if interval <= 1 else f"one every {interval:.6g} s"
