"""Keeping to robots.txt and usage signals."""

from functools import cache

from gateway.model.exchange import Exchange, Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.model.rules import Kind
from gateway.robots import signals
from gateway.robots.files import Open, RobotsFiles, api_mend
from gateway.robots.robots_txt import Ruling, is_robots_txt
from gateway.runtime import Runtime

__all__ = ["Open", "RobotsStage", "Ruling"]


class RobotsStage:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._files = RobotsFiles(rt)
        self._verdicts = rt.metrics.counter(
            "robots_verdicts", "Pages judged by robots.txt and usage signals.", "site", "verdict"
        )
        self._series = cache(self._verdicts.labels)

    async def ruling(self, ex: Exchange, open_: Open) -> Ruling:
        """What robots.txt says of `ex`, whatever its kind. Only robots.txt itself is fetched."""
        if is_robots_txt(ex.target):
            return Ruling()
        token = self._token(ex)
        group = self._files.kept(ex.target.origin, token)
        return await (group or await self._files.group(ex, token, open_)).judge(ex.target)

    async def check(self, ex: Exchange, open_: Open) -> None:
        """Refuse a page that the site disallows. `open_` runs a `Door.ROBOTS` exchange."""
        if ex.rules.robots == "ignore" or ex.kind in (Kind.API, Kind.TUNNEL):
            return
        if ex.kind is Kind.ASSET:  # a doubtful one is paced as a page
            group = self._files.kept(ex.target.origin, self._token(ex))
            self._keep_delay(ex, group.crawl_delay if group else 0.0)
            return
        try:
            ruling = await self.ruling(ex, open_)
        except Refusal as refusal:
            # Any other cause, such as the address guard, then meets the page's own request.
            self._refuse(ex, "unavailable", refusal)
            return
        self._keep_delay(ex, ruling.crawl_delay)
        ex.signals.update(ruling.signals)
        if not ruling.allowed:
            self._refuse(ex, "disallowed", self._disallowed(ex, ruling))
        elif refusal_of_purpose := self._against_purpose(ex, "robots.txt"):
            self._refuse(ex, "purpose", refusal_of_purpose)
        else:
            self._count(ex, "allowed")

    def review(self, ex: Exchange, reply: Reply) -> None:
        """Read the reply's usage signals, and refuse a purpose that they rule out."""
        stated = signals.in_headers(reply.headers)
        signals.combine(ex.signals, stated)
        if not ex.signals:
            return
        reply.labels.update(signals.labels(ex.signals))
        if not stated or ex.rules.robots == "ignore" or ex.kind is Kind.API or reply.status >= 300:
            return
        if refusal := self._against_purpose(ex, "reply"):
            refusal.upstream_status = reply.status
            if reply.paid:
                ex.notes["robots"] = "purpose refused, but delivered since it was paid for"
            else:
                self._refuse(ex, "purpose", refusal)

    def _token(self, ex: Exchange) -> str:
        return self._rt.policy.current.identity(ex.caller.agent).name

    def _keep_delay(self, ex: Exchange, delay: float) -> None:
        if delay and ex.rules.robots == "enforce":
            ex.crawl_delay = min(delay, self._rt.settings.manners.max_crawl_delay)

    def _count(self, ex: Exchange, verdict: str) -> None:
        ex.notes["robots"] = verdict
        self._series(self._rt.metrics.site(ex.target.site), verdict).inc()

    def _refuse(self, ex: Exchange, verdict: str, refusal: Refusal) -> None:
        self._count(ex, verdict)
        if ex.rules.robots == "enforce":
            ex.refuse(refusal)
        else:
            ex.notes.setdefault("would_refuse", f"{refusal.outcome}: {refusal.detail}")

    def _disallowed(self, ex: Exchange, ruling: Ruling) -> Refusal:
        assert ruling.rule
        return Refusal(
            Outcome.ROBOTS,
            "disallowed",
            f"Line {ruling.rule.line} of {ex.target.origin}/robots.txt says "
            f"`{ruling.rule}` to {self._token(ex)}.",
            api_mend(ex.target),
            rule=ex.rules.sources.get("robots"),
            fields={"robots_rule": str(ruling.rule)},
        )

    def _against_purpose(self, ex: Exchange, where: str) -> Refusal | None:
        if not ex.signals:
            return None
        purpose = self._rt.policy.current.agent(ex.caller.agent).purpose
        if purpose is None or ex.signals.get(purpose) != "no":
            return None
        return Refusal(
            Outcome.ROBOTS,
            "purpose_refused",
            f"The site's {where} says `{purpose}=no`, and that is the purpose which "
            f"{ex.caller.agent} declares.",
            "With the site's permission, give it a rule with `robots: report`.",
            rule=self._rt.policy.current.where("agents", ex.caller.agent, "purpose"),
            fields={"signals": dict(ex.signals)},
        )
