"""The gateway's parts, wired together for the doors and the console."""

from gateway.approvals.inbox import Inbox
from gateway.approvals.preview import RequestPreview
from gateway.approvals.stage import ApprovalStage
from gateway.auth.admission import AdmissionStage
from gateway.auth.callers import Callers
from gateway.auth.grants.authority import Grants
from gateway.browser.actions.runner import Actions
from gateway.browser.handover import HandOvers
from gateway.browser.handover.controls import Controls
from gateway.browser.pool import Pool
from gateway.browser.render import Renderer
from gateway.model.shares import Shares
from gateway.observe.decisions import DecisionLog
from gateway.observe.metrics import Metrics
from gateway.pacing.loops import LoopStage
from gateway.pacing.pacer import Pacer
from gateway.payments.stage import PaymentStage
from gateway.pipeline.runner import Pipeline
from gateway.robots.stage import RobotsStage
from gateway.runtime import Runtime
from gateway.secrets import Secrets
from gateway.signing.signer import SigningStage
from gateway.walls.inspector import Inspector


class Services:
    def __init__(self, rt: Runtime) -> None:
        self.rt = rt
        self.body_budget = Shares(
            lambda: rt.settings.limits.kept_bodies,
            7,
            "bytes of request bodies",
            "Raise limits.kept_bodies, or add a replica.",
        )
        self.secrets = Secrets(rt)
        self.decisions = DecisionLog(rt, self.secrets.redact)
        self.metrics = Metrics(rt)
        self.grants = Grants(rt)
        self.callers = Callers(rt, self.grants)
        self.gate = AdmissionStage(rt, self.callers, self.grants)
        self.signer = SigningStage(rt)
        self.robots = RobotsStage(rt)
        self.pacer = Pacer(rt)
        self.loops = LoopStage(rt)
        self.inspector = Inspector(rt)
        self.inbox = Inbox(rt)
        preview = RequestPreview(rt, self.secrets.redact)
        self.risky = ApprovalStage(rt, preview)
        self.broker = PaymentStage(rt, preview)
        self.pipeline = Pipeline(
            rt,
            self.gate,
            self.robots,
            self.loops,
            self.risky,
            self.broker,
            self.pacer,
            self.secrets,
            self.signer,
            self.inspector,
            recorders=[
                self.decisions.record,
                self.metrics.record,
                self.loops.note,
                self.risky.settle,
            ],
        )
        self.pool = Pool(rt, self.callers, self.pipeline)
        self.renderer = Renderer(rt, self.pool)
        self.actions = Actions(rt, self.pool, self.inspector)
        self.handovers = HandOvers(rt, self.pool, self.inbox, self.pipeline)
        self.controls = Controls(self.handovers)
