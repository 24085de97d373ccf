"""Every row of the interfaces' benchmark gets its answer, and a refusal voids a row."""

import pytest

from benchmarks.interfaces.bench import DENIED_HOST, open_bench
from benchmarks.interfaces.rows import GROUPS
from benchmarks.interfaces.run import Options, run


@pytest.mark.clients
@pytest.mark.timeout(400)
def test_each_row_once(tmp_path):
    timed = list(run(tmp_path, Options(rounds=1, package="h11")))
    assert len(timed) > 100 and all(took.rounds == 1 for _, took in timed)


def test_each_group_runs_and_rows_can_be_picked(tmp_path):
    only = "x402: proxy|console, to the page: A2A|address: MCP|Get a|peer: p|1 KB of JSON: p|Revoke"
    timed = list(run(tmp_path, Options(only=only, rounds=1, package="h11")))
    assert len(timed) == len(GROUPS) and all(took.cpu > 0 for _, took in timed)


def test_a_refusal_is_no_answer_at_any_door(tmp_path):
    with open_bench(tmp_path, "h11", ()) as bench:
        for door in (bench.proxy, bench.rest, bench.mcp, bench.a2a, bench.cli):
            said = door.call("fetch", url=bench.origin.url("/page", DENIED_HOST))
            assert "denied" in said.text
            with pytest.raises(AssertionError):
                said.has("denied")
