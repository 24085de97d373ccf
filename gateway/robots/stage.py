"""Keeping to robots.txt and usage signals."""

from dataclasses import replace
from functools import cache

from gateway.model.call import Call
from gateway.model.message import Headers, Reply, Request, is_grpc
from gateway.model.outcome import Outcome, Refusal
from gateway.model.rules import Kind
from gateway.model.trace import Phase
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.stage import Rest, Stage
from gateway.policy.mends import narrowest
from gateway.policy.source import PolicySource
from gateway.robots import signals
from gateway.robots.files import RobotsFiles
from gateway.robots.robots_txt import Ruling, is_robots_txt
from gateway.util.metrics import Metrics


class RobotsStage(Stage):
    """Refuses a page that robots.txt, or a usage signal in it or in the reply, rules out."""

    def __init__(self, policy: PolicySource, metrics: Metrics, files: RobotsFiles) -> None:
        self._policy, self._metrics, self._files = policy, metrics, files
        about = "Pages by robots.txt: `allowed`, `disallowed`, `purpose` or `unavailable`."
        self._series = cache(metrics.counter("robots_verdicts", about, "site", "verdict").labels)

    async def handle(self, call: Call, rest: Rest) -> Reply:
        if call.stored:
            return await rest(call)
        applies = _applies(call)
        for path in call.overrides()[1]:
            await call.trace.queued(self._check_override(call, path), Phase.ROBOTS)
        sheet = call.kind is Kind.ASSET and call.decision.style_sheet  # fetch is no browser
        if applies and (call.kind is Kind.PAGE or sheet):
            await call.trace.queued(self._check(call), Phase.ROBOTS)
        elif applies and call.kind is Kind.ASSET:  # a doubtful one is paced as a page
            group = self._files.kept(call.target.origin, self._token(call))
            self._keep_delay(call, group.crawl_delay if group else 0.0)
        with await rest(call) as reply:
            if call.decision.false_asset:
                await self.judge(call)
            self._review(call, reply)
        return reply

    async def hinders(self, call: Call) -> bool:
        """Whether robots.txt would refuse `call` as a page, or slow it down."""
        if not _applies(call):
            return False
        try:
            ruling = await call.trace.queued(self._ruling(call), Phase.ROBOTS)
        except Refusal as refusal:
            if refusal.reason == "no_reply" and is_grpc(call.headers):
                return True  # a gRPC server may reset every GET
            if refusal.outcome is not Outcome.ROBOTS:  # no evidence would help
                self._refuse(call, "unavailable", refusal)
            return refusal.outcome is Outcome.ROBOTS
        return not ruling.allowed or ruling.crawl_delay > 0

    async def judge(self, call: Call) -> None:
        """Check a request whose reply has shown it to be a page."""
        if _applies(call):
            await call.trace.queued(self._check(call), Phase.ROBOTS)

    async def explain(self, call: Call, explanation: Explanation) -> None:
        rules, rule, decision = call.rules, call.rules.sources.get("robots"), call.decision
        if call.kind is not Kind.PAGE:
            detail = f"Not read for kind: {call.kind}."
            explanation.say("robots", "skip", detail, rules.sources.get("kind"))
        elif rules.robots == "ignore":
            explanation.say("robots", "skip", "robots: ignore", rule)
        elif explanation.offline:
            explanation.unasked("robots", f"robots: {rules.robots}; the file is not fetched.", rule)
        elif await explanation.passes("robots", call, self._check(call), "robots"):
            line = (await self._ruling(call)).rule
            said = f"Line {line.line} says `{line}`." if line else "No line forbids it."
            if decision.crawl_delay:
                said += f" Crawl-delay is {decision.crawl_delay:g} s."
            if decision.signals:
                said += f" Signals: {', '.join(f'{k}={v}' for k, v in decision.signals.items())}."
            explanation.say("robots", "pass", said, rule)

    async def _ruling(self, call: Call) -> Ruling:
        if is_robots_txt(call.target):
            return Ruling()
        token = self._token(call)
        group = self._files.kept(call.target.origin, token)
        return await (group or await self._files.group(call, token)).judge(call.target)

    async def _check(self, call: Call) -> None:
        try:
            ruling = await self._ruling(call)
        except Refusal as refusal:
            # Any other cause, such as the address guard, then meets the page's own request.
            self._refuse(call, "unavailable", refusal)
            return
        self._keep_delay(call, ruling.crawl_delay)
        call.decision.signals.update(ruling.signals)
        if not ruling.allowed:
            self._refuse(call, "disallowed", self._disallowed(call, ruling))
        if refusal_of_purpose := self._against_purpose(call, "robots.txt"):
            self._refuse(call, "purpose", refusal_of_purpose)
        elif ruling.allowed:
            self._count(call, "allowed")

    async def _check_override(self, call: Call, path: str) -> None:
        """The site may serve this path instead, and no evidence or exception was about it."""
        target = call.target_at(path)
        other = Call(call.caller, call.door, Request.of(call.method, target, Headers()))
        other.decision.rules = self._policy.current.rules(call.caller.agent, call.method, target)
        if target.raw != call.target.raw and other.rules.kind is Kind.PAGE and _applies(other):
            try:
                await self._check(other)
            except Refusal as refusal:
                said = "A header of the request overrides its path with one that is refused."
                raise replace(refusal, detail=f"{said} {refusal.detail}") from None
            call.decision.waived = call.decision.waived or other.decision.waived

    def _review(self, call: Call, reply: Reply) -> None:
        """Read the reply's usage signals, and refuse a purpose that they rule out."""
        stated = signals.in_headers(reply.headers)
        signals.combine(call.decision.signals, stated)
        if not call.decision.signals:
            return
        reply.labels.update(signals.labels(call.decision.signals))
        applies = call.rules.robots != "ignore" and call.kind is not Kind.API
        if not (stated and applies and reply.status < 300):
            return
        if refusal := self._against_purpose(call, "reply"):
            refusal.upstream_status = reply.status
            if reply.paid:
                call.trace.note("robots", "purpose refused, but delivered since it was paid for")
            else:
                self._refuse(call, "purpose", refusal)

    def _token(self, call: Call) -> str:
        return self._policy.current.identity(call.caller.agent).name

    def _keep_delay(self, call: Call, delay: float) -> None:
        if delay and call.rules.robots == "enforce":
            call.decision.crawl_delay = min(delay, self._policy.settings.manners.max_crawl_delay)

    def _count(self, call: Call, verdict: str) -> None:
        call.trace.note("robots", verdict)
        if not call.decision.style_sheet:
            self._series(self._metrics.site(call.target.site), verdict).inc()

    def _refuse(self, call: Call, verdict: str, refusal: Refusal) -> None:
        self._count(call, verdict)
        if refusal.outcome is Outcome.ROBOTS and call.rules.robots == "enforce":
            lead = "If the site permits this request"
            mend = narrowest(self._policy.current, call, "robots", "report", lead)
            refusal = replace(refusal, mend=mend)
        enforce = call.rules.robots == "enforce"
        delivered = not enforce or call.rules.report_only
        call.refuse(refusal if delivered else call.withheld(refusal), enforce=enforce)

    def _disallowed(self, call: Call, ruling: Ruling) -> Refusal:
        assert ruling.rule
        return Refusal(
            Outcome.ROBOTS,
            "disallowed",
            f"Line {ruling.rule.line} of {call.target.origin}/robots.txt says "
            f"`{ruling.rule}` to {self._token(call)}.",
            rule=call.rules.sources.get("robots"),
            fields={"robots_rule": str(ruling.rule)},
        )

    def _against_purpose(self, call: Call, where: str) -> Refusal | None:
        if not call.decision.signals:
            return None
        purpose = self._policy.current.agent(call.caller.agent).purpose
        if purpose is None or call.decision.signals.get(purpose) != "no":
            return None
        return Refusal(
            Outcome.ROBOTS,
            "purpose_refused",
            f"The site's {where} says `{purpose}=no`, and that is the purpose which "
            f"{call.caller.agent} declares.",
            rule=self._policy.current.where("agents", call.caller.agent, "purpose"),
            fields={"signals": dict(call.decision.signals)},
        )


def _applies(call: Call) -> bool:
    # robots.txt speaks to crawlers, and most disallow the page on which a person signs in.
    return not call.caller.person and call.rules.robots != "ignore"
