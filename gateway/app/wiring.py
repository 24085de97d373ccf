"""Every part of the gateway, each built once and handed what it needs."""

import asyncio
from functools import partial

from gateway.app import chains
from gateway.approvals.access import AccessRequests
from gateway.approvals.inbox import Inbox
from gateway.approvals.notify import Notifier
from gateway.approvals.preview import RequestPreview
from gateway.approvals.questions import Questions
from gateway.approvals.stage import ApprovalStage
from gateway.auth.admission import AdmissionStage, QuotaStage, RobotsAdmissionStage
from gateway.auth.callers import Callers
from gateway.auth.grants.authority import Grants
from gateway.auth.loopback import LoopbackStage
from gateway.auth.runs import Runs
from gateway.browser.actions.runner import Actions
from gateway.browser.handover.controls import Controls
from gateway.browser.handover.handovers import HandOvers
from gateway.browser.handover.last_page import LastPages
from gateway.browser.launcher import Launcher
from gateway.browser.passwords.filler import SecretFiller
from gateway.browser.passwords.restarts import CleanRestarts
from gateway.browser.pool import Pool
from gateway.browser.render import Renderer
from gateway.browser.supervisor import Supervisor
from gateway.browser.webmcp import PageTools
from gateway.cache.flights import Flights
from gateway.cache.stage import CacheStage, ValidatorsStage
from gateway.cache.storage import Storage
from gateway.credentials.stage import SendGrantStage
from gateway.credentials.status import StatusLists
from gateway.evidence.assets import GivenPages, LocalPagesStage
from gateway.evidence.facts import Facts
from gateway.evidence.probes import Prober, ProbeStage
from gateway.evidence.stage import EvidenceStage
from gateway.fetch.pages import KeptPages
from gateway.fetch.reading import DocumentReader
from gateway.fetch.service import FetchService
from gateway.home import Home
from gateway.known_keys.search import masked_text
from gateway.leaks.asking import LeakApprovals
from gateway.leaks.stage import LeaksStage
from gateway.model.outcome import Refusal
from gateway.model.replica import Replica
from gateway.model.shares import Shares
from gateway.net.ca import CertificateAuthority
from gateway.net.upstream import Upstream
from gateway.observe.decisions import DecisionLog
from gateway.observe.journal import Journal
from gateway.observe.metrics import TrafficMetrics
from gateway.observe.traces import TraceExport
from gateway.pacing.loops import LoopStage
from gateway.pacing.pacer import Pacer
from gateway.pacing.stages import KindStage, PaceStage, RobotsPaceStage
from gateway.payments.balances import BalanceWatch
from gateway.payments.carriers.known import Carriers
from gateway.payments.metrics import PaymentMetrics
from gateway.payments.paid_replies import PaidReplies
from gateway.payments.purchase import Buyer
from gateway.payments.redirects import PaidRedirects
from gateway.payments.stage import CredentialStage, PaidRedirectsStage, PaymentStage
from gateway.payments.wallet import Wallet
from gateway.peers.cards import Cards
from gateway.peers.finder import Finder
from gateway.peers.stage import PeersStage
from gateway.peers.usage import PeerUsage
from gateway.pipeline.issuers import Issuers
from gateway.pipeline.open_calls import OpenCalls
from gateway.pipeline.runner import Pipeline
from gateway.pipeline.sending import DialStage, RecheckStage, ResendStage, StoredReplyStage
from gateway.policy.exceptions import Exceptions
from gateway.policy.source import PolicySource
from gateway.robots.files import RobotsFiles
from gateway.robots.shared_files import SharedFiles
from gateway.robots.stage import RobotsStage
from gateway.secrets.forms import FormSecrets
from gateway.secrets.stage import MaskStage, SecretsStage
from gateway.signing.keys import Keys
from gateway.signing.stage import SigningStage
from gateway.store.changes import Changes
from gateway.store.database import Store
from gateway.tools.asking import ToolApprovals
from gateway.tools.errors import ToolErrorsStage
from gateway.tools.pages import PageToolsStage
from gateway.tools.pins import Pins
from gateway.tools.replies import ToolReplies
from gateway.tools.sse import SseSessions
from gateway.tools.stage import ToolsStage
from gateway.tools.usage import ToolUsage
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import Tasks
from gateway.walls.stage import ClassifyHeadStage, ClassifyStage


class Parts:
    """Only `app` sees this. Building them starts nothing; `lifecycle` does that."""

    def __init__(
        self,
        home: Home,
        policy: PolicySource,
        store: Store,
        replica: Replica | None = None,
        clock: Clock | None = None,
        upstream: Upstream | None = None,
    ) -> None:
        self.home, self.policy, self.store = home, policy, store
        self.replica = replica = replica or Replica()
        self.clock = clock = clock or Clock()
        self.upstream = upstream = upstream or Upstream(lambda: policy.settings)
        self.changes = changes = Changes(store)
        self.tasks = tasks = Tasks(Refusal)
        self.metrics = metrics = Metrics(
            lambda: policy.settings.metrics.max_sites,
            lambda: policy.settings.metrics.max_agents,
            masked_text,
        )
        self.ca, self.draining, self.open_calls = (
            CertificateAuthority(home),
            asyncio.Event(),
            OpenCalls(),
        )
        self.body_budget = Shares(
            lambda: policy.settings.limits.kept_bodies,
            7,
            "bytes of kept bodies",
            "Raise limits.kept_bodies, or add a replica.",
        )

        self.grants = Grants(home, policy, store, changes, clock)
        self.callers = Callers(store, changes, clock, self.grants)
        self.runs = Runs(home)
        self.keys = Keys(home, policy, upstream, clock, metrics)
        self.pacer = Pacer(policy, store, clock, tasks, metrics)
        self.inbox = Inbox(policy, store, changes, clock, metrics, self.draining)
        self.notifier = Notifier(policy, store, clock, tasks, metrics, replica)
        self.paid_replies = PaidReplies(policy, store, clock)
        self.spending = PaymentMetrics(policy, store, clock, metrics)
        self.buyer = Buyer(policy, store, clock, tasks, self.paid_replies, self.spending)

        self.secrets = SecretsStage(home, policy, clock, tasks, metrics)
        preview = RequestPreview(home, policy, self.redact)
        exceptions = Exceptions(clock)
        self.access = AccessRequests(policy, store, clock, preview, exceptions, self.open_calls)
        self.questions = Questions(policy, store, clock, preview)
        self.admission = AdmissionStage(
            policy, self.callers, self.grants, self.open_calls, exceptions
        )
        leak_approvals = LeakApprovals(policy, store, clock, preview)
        self.leaks = LeaksStage(policy, tasks, metrics, leak_approvals, self.body_budget)
        self.kind = KindStage(policy, self.pacer)
        self.loops = LoopStage(policy, clock)
        asking = ToolApprovals(policy, store, clock, preview)
        pins = Pins(policy, store, clock, metrics, preview)
        sessions, usage = SseSessions(policy), ToolUsage(metrics)
        replies = ToolReplies(policy, asking, pins, sessions, usage, self.body_budget)
        self.tools = ToolsStage(policy, tasks, asking, pins, replies, sessions)
        self.page_tools = PageToolsStage(self.tools, pins, usage)
        self.tool_errors = ToolErrorsStage(sessions, usage)
        self.approval = ApprovalStage(policy, store, clock, tasks, preview, self.open_calls)
        self.stored_reply = StoredReplyStage()
        self.quota = QuotaStage(self.grants)
        self.cached = Storage(home.state / "cache", policy, tasks, metrics)
        flights = Flights(clock, self.open_calls)
        confirm = self.admission.confirm
        self.cache = CacheStage(policy, clock, tasks, metrics, self.cached, flights, confirm)
        self.mask = MaskStage(self.secrets.vault, clock, metrics, self.body_budget)
        self.validators = ValidatorsStage()
        self.paid_redirects = PaidRedirectsStage(PaidRedirects(store))
        wallet = Wallet(home)
        carriers = Carriers(sessions, self.body_budget, tasks)
        self.payment = PaymentStage(self.buyer, wallet, preview, carriers)
        self.balances = BalanceWatch(wallet, policy, clock, metrics)
        self.classify = ClassifyStage(policy, tasks, metrics, self.body_budget)
        self.pace = PaceStage(policy, clock, self.pacer)
        self.recheck = RecheckStage(self.admission.confirm, self.approval.confirm)
        self.credential = CredentialStage()
        self.send_grant = SendGrantStage(home, policy, store, clock, self.keys)
        self.status_lists = StatusLists(self.keys, store, changes, clock)
        self.signing = SigningStage(home, policy, clock, metrics, self.keys)
        self.probe = ProbeStage()
        self.traces = TraceExport(metrics)
        redact, journal = self.redact_line, Journal(home.state / "journal")
        self.decisions = DecisionLog(policy, store, clock, metrics, redact, self.traces, journal)
        self.dial = DialStage(policy, upstream, self.decisions.begin)
        for_issuers = Pipeline(chains.issuers(self), [self.decisions.record], self.open_calls)
        self.resend = ResendStage(Issuers(upstream, clock, tasks, for_issuers).complete)
        self.facts = Facts(store, clock, home.operator_secret)
        given_pages = GivenPages(self.facts)
        self.local_pages = LocalPagesStage(given_pages)
        self.robots_admission = RobotsAdmissionStage(policy, exceptions)
        self.classify_head = ClassifyHeadStage(self.classify)
        self.robots_pace = RobotsPaceStage(policy, clock, self.pacer)

        self.launcher = Launcher(home, policy, self.ca, tasks, metrics)
        shared = policy, store, clock, tasks, metrics, replica, self.draining
        self.supervisor = Supervisor(home, *shared, self.launcher)
        self.pool = Pool(home, policy, store, tasks, self.callers, self.supervisor)
        last_pages = LastPages()
        self.restarts = CleanRestarts(policy, tasks, self.pool, last_pages)
        filler = SecretFiller(FormSecrets(self.secrets.vault, clock), self.restarts)
        self.handovers = HandOvers(*shared, self.pool, self.inbox, last_pages, self.loops.clear)
        self.controls = Controls(self.handovers, home, replica)

        self.traffic = TrafficMetrics(policy, changes, metrics)
        recorders = (
            self.decisions.record,
            self.traffic.record,
            self.pool.notice,
            self.handovers.notice,
        )
        for_robots = Pipeline(chains.robots_txt(self), [self.decisions.record], self.open_calls)
        self.shared_robots = SharedFiles(policy, store, clock)
        robots_files = RobotsFiles(policy, clock, tasks, for_robots, self.shared_robots)
        self.robots = RobotsStage(policy, metrics, robots_files)
        for_probes = Pipeline(chains.probes(self), [self.decisions.record], self.open_calls)
        self.evidence = EvidenceStage(
            self.facts,
            Prober(tasks, for_probes),
            given_pages,
            has_secret=self.secrets.adds_any,
            on_mcp_stream=sessions.named_by_site,
            robots_hinder=self.robots.hinders,
            robots_judge=self.robots.judge,
            must_wait=self.pacer.holds_up_page,
        )
        self.peer_usage = PeerUsage(policy, store, clock)
        cards = Cards(policy, store, clock, tasks, for_probes)
        self.peers = PeersStage(policy, store, clock, cards, self.peer_usage)
        self.finder = Finder(policy, store, clock, cards, self.peer_usage, self.redact)
        short_lists = chains.own_loopback(self), chains.judged_loopback(self)
        self.loopback = LoopbackStage(self.runs, self.callers, *short_lists)
        self.pipeline = Pipeline(chains.requests(self), recorders, self.open_calls)
        self.tunnels = Pipeline(chains.tunnels(self), recorders, self.open_calls)
        for_tools = Pipeline(chains.page_tools(self), [self.decisions.record], self.open_calls)
        page_tools = partial(PageTools, policy, tasks, for_tools)
        self.actions = Actions(policy, tasks, metrics, self.pool, self.classify, filler, page_tools)

        self.fetch = FetchService(
            policy,
            tasks,
            metrics,
            self.callers,
            self.pipeline,
            Renderer(policy, tasks, self.pool),
            DocumentReader(policy, self.classify, self.secrets.vault),
            KeptPages(policy, clock),
            self.paid_replies,
        )

    def redact(self, text: str) -> str:
        """`text` without the policy's secrets, or any well-known kind of key."""
        return masked_text(self.secrets.redact(text))

    def redact_line(self, text: str) -> str:
        """The same for a record, which keeps only the start, so that the rest costs no search."""
        return masked_text(self.secrets.redact(text)[:4096])
