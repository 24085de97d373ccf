"""The pool's metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

STOPS = (
    "idle",
    "lifetime",
    "evicted",
    "deleted",
    "finished",
    "crashed",
    "lease_lost",
    "revoked",
    "memory",
)


class PoolMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"doorstep_browser_{name}", text, registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"doorstep_browser_{name}", text, labels, registry=registry)

        self.running = gauge("running", "Places in the pool that are taken.")
        self.capacity = gauge("capacity", "Places in the pool.")
        self.queued = gauge("queued", "Requests that wait for a place.")
        self.spares = gauge("spares", "Warm browsers that wait for a new session.")
        self.clients = gauge("clients", "Open CDP connections.")
        self.starts = counter("starts", "Attempts to start Chromium.", "result")
        self.stops = counter("stops", "Sessions' browsers that were stopped.", "cause")
        self.crashes = counter("crashes", "Sessions' browsers that died or hung.")
        self.spares_used = counter("spares_used", "New sessions that got the warm spare.")
        self.start_seconds = Histogram(
            "doorstep_browser_start_seconds",
            "From starting Chromium to its first answer.",
            buckets=(0.25, 0.5, 1, 2, 5, 10, 30),
            registry=registry,
        )
        for result in ("ok", "failed"):
            self.starts.labels(result)
        for cause in STOPS:
            self.stops.labels(cause)
