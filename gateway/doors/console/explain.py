"""What each stage would decide about a request, asked of the stages themselves.

The request is not sent and takes no turn. Its host is looked up and its robots.txt fetched, as
for a real one, unless the policy denies it or `offline` is set.
"""

import difflib
import math
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from aiohttp import web
from pydantic import Field, ValidationError

from gateway.model.caller import Caller
from gateway.model.exchange import Door, Exchange, Headers
from gateway.model.outcome import OperatorError, Outcome, Refusal
from gateway.model.rules import Kind, Pace
from gateway.model.shape import Described
from gateway.model.target import Target
from gateway.net import guard
from gateway.net.dial import fixed_address
from gateway.services import Services
from gateway.signing.keyfiles import KeyFile

Verdict = Literal["pass", "refuse", "ask", "report", "skip", "unknown"]
_KINDS = {
    Kind.PAGE: "page",
    Kind.API: "api: no robots.txt, and bodies are not inspected",
    Kind.TUNNEL: "tunnel: TLS stays closed, so nothing is inspected, added or signed",
}


@dataclass(frozen=True)
class Step:
    verdict: Verdict
    detail: str
    rule: str | None = None  # file and line
    mend: str | None = None


class Question(Described):
    url: str
    agent: str = "default"
    method: str = Field("GET", pattern="^[A-Za-z]+$")
    offline: bool = False


def mount(app: web.Application, services: Services) -> None:
    async def answer(request: web.Request) -> web.Response:
        try:
            question = Question.model_validate_json(await request.read())
        except ValidationError:
            raise OperatorError("Send {url, agent, method, offline}; url is required.") from None
        return web.json_response(await explain(services, **question.model_dump()))

    app.router.add_post("/api/explain", answer)


async def explain(
    services: Services, agent: str, method: str, url: str, offline: bool = False
) -> dict[str, Any]:
    target = Target.parse(url if "://" in url else f"https://{url.strip()}")
    ex = Exchange(Caller(agent), Door.PROXY, method.upper(), target, Headers())
    return await _Walk(services, ex, offline).run()


class _Walk:
    def __init__(self, services: Services, ex: Exchange, offline: bool) -> None:
        self._services, self._ex, self._offline = services, ex, offline
        self._policy = services.rt.policy.current
        self._refusal: Refusal | None = None  # the first, which is what the agent would get

    async def run(self) -> dict[str, Any]:
        ex = self._ex
        stages: dict[str, Callable[[], Awaitable[Step]]] = {
            "policy": self._access,
            "kind": self._kind,
            "guard": self._guard,
            "robots": self._robots,
            "approval": self._approval,
            "holds": self._holds,
            "pace": self._pace,
            "secrets": self._secrets,
            "signing": self._signing,
        }
        steps = [{"stage": name, **asdict(await stage())} for name, stage in stages.items()]
        return {
            "url": ex.target.url,
            "agent": ex.caller.agent,
            "method": ex.method,
            "outcome": self._refusal.outcome if self._refusal else Outcome.OK,
            "reason": self._refusal.reason if self._refusal else None,
            "access": ex.rules.access,
            "kind": ex.kind,
            "mode": self._policy.settings.mode,
            "hint": ex.rules.hint,
            "stages": steps,
            "sources": dict(sorted(ex.rules.sources.items())),
            "warnings": self._warnings(),
        }

    @property
    def _unasked(self) -> Verdict:
        return "skip" if self._refusal else "unknown"

    def _source(self, key: str) -> str | None:
        return self._ex.rules.sources.get(key)

    def _refuse(self, refusal: Refusal, rule: str | None, verdict: Verdict = "refuse") -> Step:
        self._refusal = self._refusal or refusal
        return Step(verdict, refusal.detail, refusal.rule or rule, refusal.mend)

    async def _objection(self, stage: Awaitable[None], key: str) -> Step | None:
        try:
            await stage
        except Refusal as refusal:
            return self._refuse(refusal, self._source(key))
        noted = self._ex.notes.pop("would_refuse", None)
        return Step("report", f"Only logged: {noted}", self._source(key)) if noted else None

    async def _access(self) -> Step:
        ex = self._ex
        objection = await self._objection(self._services.gate.admit(ex, 0), "access")
        if ex.rules.kind is Kind.TUNNEL and ex.target.scheme == "https":
            ex.kind = Kind.TUNNEL
        return objection or Step("pass", f"access: {ex.rules.access}", self._source("access"))

    async def _kind(self) -> Step:
        ex, detail = self._ex, _KINDS[self._ex.kind]
        if opener := self._policy.opened_by(ex.caller.agent, ex.target.host):
            detail += f". It would be a tunnel, but {opener} needs to see inside"
        return Step("pass", detail, self._source("kind"))

    async def _guard(self) -> Step:
        rt, target = self._services.rt, self._ex.target
        network = self._policy.settings.network
        if (self._refusal or self._offline) and not fixed_address(target.host, network):
            return Step(self._unasked, "The name is not looked up.")
        try:
            addresses = await rt.upstream.dialer.permitted(target, next(iter(network.proxy), None))
        except Refusal as refusal:
            if refusal.outcome is not Outcome.DENIED:  # it may resolve when it matters
                self._offline = True
                return Step("unknown", refusal.detail)
            return self._refuse(refusal, self._policy.where("network", "allow_private"))
        if not addresses:
            rule = self._policy.where("network", "proxy_resolves")
            return Step("skip", "The upstream proxy resolves the name.", rule)
        address = guard.unmapped(addresses[0])
        for n, opening in enumerate(network.allow_private):
            if (sort := guard.reserved_as(address)) and not guard.judge(
                target.host, address, target.port, [opening], None
            ):
                rule = self._policy.where("network", "allow_private", n)
                return Step("pass", f"{address} is {sort}, and allowed.", rule)
        return Step("pass", f"{address} is a public address.")

    async def _robots(self) -> Step:
        ex, robots, rule = self._ex, self._services.robots, self._source("robots")
        if ex.kind is not Kind.PAGE:
            return Step("skip", f"Not read for kind: {ex.kind}.", self._source("kind"))
        if ex.rules.robots == "ignore":
            return Step("skip", "robots: ignore", rule)
        if self._refusal or self._offline:
            return Step(self._unasked, f"robots: {ex.rules.robots}; the file is not fetched.", rule)
        open_ = self._services.pipeline.open
        if objection := await self._objection(robots.check(ex, open_), "robots"):
            return objection
        line = (await robots.ruling(ex, open_)).rule
        said = [f"Line {line.line} says `{line}`." if line else "No line forbids it."]
        if ex.crawl_delay:
            said.append(f"Crawl-delay is {ex.crawl_delay:g} s.")
        if ex.signals:
            said.append(f"Signals: {', '.join(f'{k}={v}' for k, v in ex.signals.items())}.")
        return Step("pass", " ".join(said), rule)

    async def _approval(self) -> Step:
        rules, rule = self._ex.rules, self._source("access")
        if rules.access != "ask":
            return Step("skip", "None is asked for.")
        detail = "A person must approve it, unless one already has."
        if rules.report_only:
            return Step("report", f"Only logged: {detail}", rule)
        return self._refuse(Refusal(Outcome.APPROVAL, "request_approval", detail), rule, "ask")

    async def _holds(self) -> Step:
        forecast = self._services.pacer.forecast(self._ex)
        if not (hold := forecast.hold):
            each = " for calls without a credential" if self._ex.kind is Kind.API else ""
            return Step("pass", f"No hold{each}.")
        left = hold.until - self._services.rt.clock.steady()
        if forecast.refusal and left > self._ex.rules.max_wait:
            return self._refuse(forecast.refusal, self._source("max_wait"))
        return Step("pass", f"It waits {math.ceil(left)} s, because {hold.why}.")

    async def _pace(self) -> Step:
        ex, rules = self._ex, self._ex.rules
        forecast, agent = self._services.pacer.forecast(ex), ex.caller.agent
        if forecast.refusal and not forecast.hold:
            if rules.report_only:
                return Step("report", f"Only logged: {forecast.refusal}", self._source("rate"))
            return self._refuse(forecast.refusal, self._source("rate"))
        said = [f"{_pace_text(rules.pace)} at {ex.target.site}"]
        if rules.agent_pace:
            said.append(
                f"{_pace_text(rules.agent_pace)} for {agent} ({self._source('agent_rate')})"
            )
        if overall := self._policy.agent(agent).rate:
            where = self._policy.where("agents", agent, "rate")
            said.append(f"{_rate_text(overall)} for {agent} over all sites ({where})")
        if rules.concurrency:
            said.append(f"{rules.concurrency} at once")
        if forecast.wait > 0 and not forecast.hold:
            said.append(f"the next turn is in {forecast.wait:.1f} s")
        return Step("pass", "; ".join(said), self._source("rate") or self._source("kind"))

    async def _secrets(self) -> Step:
        found = self._services.secrets.explain(self._ex)
        if not found:
            return Step("skip", "None names this host.")
        said = [f"Withholds {what}: {why}." if why else f"Adds {what}." for what, _, why in found]
        rule = ", ".join(rule or "" for _, rule, _ in found)
        return Step("skip" if all(why for *_, why in found) else "pass", " ".join(said), rule)

    async def _signing(self) -> Step:
        ex, policy, rt = self._ex, self._policy, self._services.rt
        if ex.kind is Kind.TUNNEL:
            return Step("skip", "A tunnel cannot be signed.", self._source("kind"))
        if not (url := policy.identity(ex.caller.agent).url):
            return Step("skip", "Unsigned: identity.url is not set.")
        own = ("agents", ex.caller.agent, "identity", "url")
        rule = policy.where(*(own if own in policy.places else own[2:]))
        if ex.target.scheme != "https":
            return Step("skip", "Unsigned: it is plain HTTP.", rule)
        try:
            key = (
                KeyFile.of(rt.home, policy, ex.caller.agent)
                .open(rt.clock.now())
                .active(rt.clock.now())
            )
        except OperatorError as error:
            return self._refuse(Refusal(Outcome.ERROR, "no_signing_key", str(error)), rule)
        form = f"{ex.rules.signature} form ({self._source('signature')})"
        cover = f", covering {', '.join(ex.rules.cover)} too" if ex.rules.cover else ""
        return Step("pass", f"Signed as {url} with key {key.id}, in the {form}{cover}.", rule)

    def _warnings(self) -> list[str]:
        agent, declared, found = self._ex.caller.agent, self._policy.settings.agents, []
        if agent != "default" and agent not in declared:
            near = difflib.get_close_matches(agent, declared, 1)
            guess = f" Did you mean {near[0]}?" if near else ""
            found.append(
                f"The policy names no agent {agent}, so it has no rules of its own.{guess}"
            )
        if self._services.rt.policy.error:
            found.append(
                "This is the policy in force; its files have faults: see `doorstep check`."
            )
        return found


def _rate_text(rate: float) -> str:
    if rate == math.inf:
        return "unlimited"
    units = {"s": 1, "min": 60, "hour": 3600, "day": 86400}
    unit = next((unit for unit, seconds in units.items() if rate * seconds > 0.999), "day")
    return f"{rate * units[unit]:.6g}/{unit}"


def _pace_text(pace: Pace | None) -> str:
    if pace is None or pace.per_second == math.inf:
        return "unlimited"
    return f"{_rate_text(pace.per_second)} with a burst of {pace.burst}"
