"""The gateway's CPU time for a request that the cache passes, holds or answers.

python -m benchmarks.cache
"""

import asyncio
import itertools
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.proxy.contenders import POLICY, Stage, ordinary_page
from benchmarks.proxy.load import Client, Way
from tests.harness.gateway import Gateway
from tests.harness.nginx import nginx
from tests.harness.origin import SiteCA
from tests.harness.postgres import free_port

ROUNDS, CLIENTS, EACH = 5, 4, 40
# The query of each request, and whether the cache is on.
CASES = {
    "no-store, cache off": ("no-store&{}", False),
    "no-store": ("no-store&{}", True),
    "miss that is held": ("max-age=600&{}", True),
    "hit": ("max-age=600&", True),
}
_numbers = itertools.count()


def cpu(gateway: Gateway) -> float:
    """Seconds, of all its threads, and finer than a clock tick."""
    threads = Path(f"/proc/{gateway.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


async def cost(stage: Stage, gateway: Gateway, path: str) -> float:
    way = Way(stage.port, gateway.tls, gateway.port, gateway.credentials())
    clients = [await Client.connect(way) for _ in range(CLIENTS)]

    async def ask(client: Client, count: int) -> None:
        for _ in range(count):
            await client.get(path.format(next(_numbers)))

    await asyncio.gather(*(ask(client, 3) for client in clients))
    gateway.sync()
    before = cpu(gateway)
    await asyncio.gather(*(ask(client, EACH) for client in clients))
    gateway.sync()  # so that the log's rows count
    spent = cpu(gateway) - before
    for client in clients:
        client.close()
    return spent / (CLIENTS * EACH) * 1e6


def main(folder: Path) -> None:
    stage, costs = Stage(folder, SiteCA(folder), free_port()), defaultdict(list)
    folder.chmod(0o755)
    (folder / "data.json").write_text("[]".ljust(1024))
    (folder / "page.html.gz").write_bytes(ordinary_page().packed)
    server = f"""
        root {folder}; gzip_static always; types {{ application/json json; text/html html; }}
        if ($args ~ "^([^&]*)") {{ set $said $1; }} add_header Cache-Control $said;
    """
    gateway = Gateway(folder / "home", stage.site_ca, POLICY)
    with nginx(folder, stage.site_ca, ["localhost"], stage.port, server):
        try:
            gateway.start()
            for _, (case, (query, on)) in itertools.product(range(ROUNDS), CASES.items()):
                gateway.write_policy({"cache": {"enabled": on}}, "60-cache.yaml")
                for file in ("data.json", "page.html"):
                    costs[file, case].append(asyncio.run(cost(stage, gateway, f"/{file}?{query}")))
        finally:
            gateway.stop()
    for (file, case), each in sorted(costs.items()):
        spread = f"{min(each):.0f} to {max(each):.0f}"
        print(f"{file:10} {case:20} {statistics.median(each):5.0f} µs ({spread})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
