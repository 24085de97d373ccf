"""Metrics of traffic and of the process. Each feature registers its own beside these."""

import asyncio
import time

from prometheus_client import Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from gateway import __version__
from gateway.model.exchange import Door, Exchange
from gateway.model.rules import Kind
from gateway.runtime import Runtime

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_LAG_PROBE_SECONDS = 0.1


class Metrics:
    def __init__(self, rt: Runtime) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._rt = rt
        registry = rt.metrics.registry
        ProcessCollector(namespace="doorstep", registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"doorstep_{name}_total", text, labels, registry=registry)

        def seconds(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(
                f"doorstep_{name}_seconds", text, labels, buckets=_SECONDS, registry=registry
            )

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"doorstep_{name}", text, labels, registry=registry)

        self._requests = counter("requests", "Requests.", "agent", "site", "kind", "outcome")
        self._bytes = counter("body_bytes", "Body bytes relayed.", "agent", "site", "direction")
        self._upstream = seconds("upstream", "Time from dialling to the site's head.", "kind")
        self._queued = seconds("queued", "Time waiting for a site's pace or robots.txt.", "kind")
        self._own = seconds("overhead", "The gateway's own time before the reply's head.", "kind")
        self._lag = seconds("event_loop_lag", "How late the event loop runs a timer.")
        self._reloads = counter("policy_reloads", "Policy reloads.", "result")
        self.malformed = counter("malformed_requests", "Requests too broken to judge.", "reason")
        self.connections = gauge("connections", "Open connections on the agents' port.")
        self._series: dict[tuple[str, ...], tuple[Counter, Counter, Counter]] = {}
        self._timers: dict[str, tuple[Histogram, Histogram, Histogram]] = {}

        gauge("build_info", "The version that is running.", "version").labels(__version__).set(1)
        gauge("policy_ok", "1 while the policy files on disk are the ones in force.").set_function(
            lambda: rt.policy.error is None
        )
        gauge("store_up", "1 while the database answers.").set_function(
            lambda: rt.changes.reachable
        )
        gauge("tasks", "Tasks on the event loop.").set_function(
            lambda: len(asyncio.all_tasks(loop))
        )
        loop = asyncio.get_running_loop()
        for result in ("ok", "failed"):
            self._reloads.labels(result)
        rt.policy.listeners.append(self._count_reload)
        rt.every(0.4, self._probe_lag)

    def record(self, ex: Exchange) -> None:
        if ex.door is Door.ROBOTS:
            return
        rt, agent = self._rt, ex.caller.agent
        # Neither a page's third parties nor a caller with a bad token may use up the site labels.
        claim = ex.kind is not Kind.ASSET and agent != "-"
        site = rt.metrics.site(ex.target.site, claim=claim)
        key = (rt.metrics.agent(agent), site, ex.kind, ex.verdict.outcome)
        if (series := self._series.get(key)) is None:
            series = self._series[key] = (
                self._requests.labels(*key),
                self._bytes.labels(*key[:2], "sent"),
                self._bytes.labels(*key[:2], "received"),
            )
        requests, sent, received = series
        requests.inc()
        if ex.bytes_out:
            sent.inc(ex.bytes_out)
        if ex.bytes_in:
            received.inc(ex.bytes_in)
        if (timers := self._timers.get(ex.kind)) is None:
            timers = self._timers[ex.kind] = (
                self._upstream.labels(ex.kind),
                self._queued.labels(ex.kind),
                self._own.labels(ex.kind),
            )
        upstream, queued, own = timers
        if ex.waited:
            upstream.observe(ex.waited)
        queued.observe(ex.queued)
        if ex.answered:
            own.observe(max(0.0, ex.answered - ex.started - ex.queued - ex.waited))

    def _count_reload(self) -> None:
        self._reloads.labels("failed" if self._rt.policy.error else "ok").inc()

    async def _probe_lag(self) -> None:
        began = time.perf_counter()
        await asyncio.sleep(_LAG_PROBE_SECONDS)
        self._lag.observe(max(0.0, time.perf_counter() - began - _LAG_PROBE_SECONDS))
