"""The gateway's parts, wired together for the doors and the console."""

from gateway.approvals.inbox import Inbox
from gateway.approvals.risky import RiskyRequests
from gateway.approvals.viewer import Viewer
from gateway.browser.actions.runner import Actions
from gateway.browser.handover import HandOvers
from gateway.browser.handover.controls import Controls
from gateway.browser.pool import Pool
from gateway.browser.render import Renderer
from gateway.gate import Gate
from gateway.identity.callers import Callers
from gateway.identity.grants import Grants
from gateway.identity.secrets import Secrets
from gateway.identity.signer import Signer
from gateway.manners.loops import LoopBreaker
from gateway.manners.pacer import Pacer
from gateway.manners.robots import Robots
from gateway.model.shares import Shares
from gateway.observe.decisions import DecisionLog
from gateway.observe.metrics import Metrics
from gateway.payments.broker import Broker
from gateway.pipeline import Pipeline
from gateway.runtime import Runtime
from gateway.walls.inspector import Inspector


class Services:
    def __init__(self, rt: Runtime) -> None:
        self.rt = rt
        self.shelf = Shares(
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
        self.gate = Gate(rt, self.callers, self.grants)
        self.signer = Signer(rt)
        self.robots = Robots(rt)
        self.pacer = Pacer(rt)
        self.loops = LoopBreaker(rt)
        self.inspector = Inspector(rt)
        self.inbox = Inbox(rt)
        viewer = Viewer(rt, self.secrets.redact)
        self.risky = RiskyRequests(rt, viewer)
        self.broker = Broker(rt, viewer)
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
