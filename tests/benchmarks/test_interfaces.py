"""Every row of the interfaces' benchmark gets its answer, and a refusal voids a row."""

import pytest

from benchmarks.interfaces.bench import DENIED_HOST, PACED_HOST, open_bench
from benchmarks.interfaces.run import GROUPS, Options, run
from gateway.pacing import shared_pace


@pytest.mark.clients
@pytest.mark.timeout(900)
def test_each_row_once(tmp_path):
    timed = list(run(tmp_path, Options(rounds=1, package="h11")))
    assert len(timed) > 340 and all(took.rounds == 1 for _, took in timed)


def test_each_group_runs_and_rows_can_be_picked(tmp_path):
    only = [
        *("cached page", "1 KB on a WebSocket: p", "x402: proxy", "console, to the page: A2A"),
        *("address: MCP$", "finished task", "peer: p", "(Upload|secret:) 1 KB of JSON: p"),
        *(
            "Revoke",
            "List sessions: REST",
            "Click, on a small page: A2A",
            "Download a recording",
            "Usage.* 1,000 .*console",
        ),
    ]
    timed = list(run(tmp_path, Options(only="|".join(only), rounds=1, package="h11")))
    assert len(timed) == len(GROUPS) and all(took.cpu > 0 for _, took in timed)


def test_on_postgresql_the_paced_rows_take_their_turns_in_the_store(tmp_path):
    with open_bench(tmp_path, "h11", (), postgres=True) as bench:
        next(row for row in GROUPS["requests"](bench) if "rate" in row.way).act(None)
        with bench.gateway.transaction() as conn:
            assert conn.dialect.name == "postgresql"
            assert any(key.startswith(f"rate {PACED_HOST}") for key in shared_pace.load(conn))


def test_a_refusal_is_no_answer_at_any_door(tmp_path):
    with open_bench(tmp_path, "h11", ()) as bench:
        for door in (bench.proxy, bench.rest, bench.mcp, bench.stdio, bench.a2a, bench.cli):
            said = door.call("fetch", url=bench.origin.url("/page", DENIED_HOST))
            assert "denied" in said.text
            with pytest.raises(AssertionError):
                said.has("denied")
        # A saved page may name any site.
        assert "denied" in bench.cli.run("explain", "https://site.invalid/", "--offline").text
