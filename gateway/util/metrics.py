"""Where each feature registers its Prometheus metrics."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge


class Metrics:
    """A registry of `doorstep_*` metrics, with a cap on the distinct sites and agents in labels."""

    def __init__(self, most_sites: Callable[[], int], most_agents: Callable[[], int]) -> None:
        self.registry = CollectorRegistry()
        self._most_sites, self._most_agents = most_sites, most_agents
        self._sites: set[str] = set()
        self._agents: set[str] = set()

    def counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"doorstep_{name}", text, labels, registry=self.registry)

    def gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"doorstep_{name}", text, labels, registry=self.registry)

    def site(self, site: str, *, claim: bool = True) -> str:
        """A label for `site`: itself until the cap is reached, then `other`."""
        return _label(self._sites, site, self._most_sites() if claim else 0)

    def agent(self, agent: str) -> str:
        return _label(self._agents, agent, self._most_agents())


def _label(known: set[str], name: str, most: int) -> str:
    if name not in known:
        if len(known) >= most:
            return "other"
        known.add(name)
    return name
