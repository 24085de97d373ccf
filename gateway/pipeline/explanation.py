"""What the stages would decide about a request that is not sent."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gateway.model.call import Call
from gateway.model.outcome import Refusal

StepVerdict = Literal["pass", "refuse", "ask", "report", "skip", "unknown"]


class Step(NamedTuple):
    """One line of an explanation."""

    stage: str
    verdict: StepVerdict
    detail: str
    rule: str | None = None  # file and line
    mend: str | None = None


@dataclass(eq=False)
class Explanation:
    """The steps so far, which each stage adds to."""

    offline: bool = False  # no name is looked up, and no robots.txt fetched
    steps: list[Step] = field(default_factory=list)
    refusal: Refusal | None = None  # the first, which is what the agent would get
    refusals: list[Refusal] = field(default_factory=list)
    doubt: Refusal | None = None  # a failure that may have passed by the time it matters
    settled: bool = False  # a stage has spoken for all that follow it

    def say(self, stage: str, verdict: StepVerdict, detail: str, rule: str | None = None) -> None:
        self.steps.append(Step(stage, verdict, detail, rule))

    def unasked(self, stage: str, detail: str, rule: str | None = None) -> None:
        self.say(stage, "skip" if self.refusal else "unknown", detail, rule)

    def refuse(
        self, stage: str, refusal: Refusal, rule: str | None, verdict: StepVerdict = "refuse"
    ) -> None:
        self.refusal = self.refusal or refusal
        self.refusals.append(refusal)
        self.steps.append(Step(stage, verdict, refusal.detail, refusal.rule or rule, refusal.mend))

    async def passes(self, stage: str, call: Call, check: Awaitable[object], key: str) -> bool:
        """Run a stage's own check, and add a step if it objects. `key` names its rule."""
        call.decision.waived = None
        try:
            await check
        except Refusal as refusal:
            if refusal.reason in ("dns_failed", "dns_timeout"):
                self.doubt, self.offline = refusal, True
                self.say(stage, "unknown", refusal.detail)
            else:
                self.refuse(stage, refusal, call.rules.sources.get(key))
            return False
        if waived := call.decision.waived:
            detail = f"Only logged: {waived.outcome}: {waived.detail}"
            self.say(stage, "report", detail, call.rules.sources.get(key))
        return not waived
