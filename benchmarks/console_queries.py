"""The CPU time of the console's queries on a full decision log."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from gateway.cli.installation import operator_of
from gateway.home import Home
from gateway.observe.search import Filter, search
from gateway.operations.operator.traffic import tally
from gateway.store.opening import open_store

ROWS = 1_000_000
FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :rows)
INSERT INTO decisions (at, request_id, agent, door, method, url, site, kind, outcome,
                       queued_ms, upstream_ms, total_ms, bytes_out, bytes_in)
SELECT i, '0000000000' || (1000000000 + i), 'agent' || (i % 7), 'proxy', 'GET',
       'https://site' || (i % 500) || '.test/articles/' || i, 'site' || (i % 500) || '.test',
       'page', CASE i % 11 WHEN 0 THEN 'wall' ELSE 'ok' END, 0, 80, 81, 0, 40000
FROM n
"""
QUERIES: dict[str, Callable[[sa.Connection], object]] = {
    "traffic, newest page": lambda conn: search(conn, Filter(), 100),
    "traffic, one site": lambda conn: search(conn, Filter(site="site7.test", outcome="wall"), 100),
    "traffic, a filter that matches nothing": lambda conn: search(conn, Filter(grant="none"), 100),
    "following that filter": lambda conn: search(conn, Filter(grant="none"), 100, after=ROWS - 500),
    "a search that finds nothing": lambda conn: search(conn, Filter(text="nothing"), 100),
    "sites": lambda conn: tally(conn, operator_of(Home(Path())), 0),
}


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_store(Home.locate(folder).prepare())) as store,
    ):
        with store.transaction() as conn:
            conn.execute(sa.text(FILL), {"rows": ROWS})
        for name, query in QUERIES.items():
            with store.transaction(write=False) as conn:
                query(conn)
                began = time.process_time()
                query(conn)
                print(f"{(time.process_time() - began) * 1000:6.1f} ms  {name}")


if __name__ == "__main__":
    main()
