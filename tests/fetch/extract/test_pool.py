import asyncio
import subprocess
import sys

import psutil
import pytest

from gateway.fetch.extract.document import Job, Media, Unreadable
from gateway.fetch.extract.pool import ExtractorPool
from gateway.policy.schema.fetch import Fetch
from tests.harness import ROOT, wait_for

JOB = Job(Media.HTML, "text/html", "https://a.test/")
HEAVY = b"<p><b>a</b><i>b</i>" * 500_000


@pytest.fixture
async def readers():
    yield (made := ExtractorPool())
    await made.close()


def workers(parent=None):
    found = psutil.Process(parent).children()
    alive = [child for child in found if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if "gateway.fetch.extract.worker" in child.cmdline()]


@pytest.mark.parametrize(
    ("limits", "reason", "setting"),
    [
        (Fetch(worker_time="50ms"), "extraction_timeout", "fetch.worker_time"),
        (Fetch(worker_memory="120MiB"), "extraction_failed", "fetch.worker_memory"),
    ],
)
async def test_a_limit_costs_one_worker(readers, limits, reason, setting):
    with pytest.raises(Unreadable) as caught:
        await readers.read("a", JOB, HEAVY, limits)
    assert caught.value.reason == reason and setting in caught.value.mend
    assert not workers()


ATTRIBUTES = " ".join(f'a{n}=">"' for n in range(100_000))
RUNAWAYS = {
    "ancestors": f"<style>i{' div' * 12} p{{top:0}}</style>{'<div>' * 60}<p>a",
    "siblings": f"<style>i{'~p' * 12}{{top:0}}</style>{'<p>a' * 90}",
    "has": f"<style>div{':has(div' * 12} i{')' * 12}{{top:0}}</style>{'<div>' * 60}a",
    "attributes": f"<p {ATTRIBUTES}>a",
    "framed": f"<iframe srcdoc='<p {ATTRIBUTES}>a'></iframe>",
}


@pytest.mark.parametrize("kind", RUNAWAYS)
async def test_a_runaway_parse_or_search_is_cut_off(readers, kind):
    with pytest.raises(Unreadable, match="out of all proportion") as caught:
        await readers.read("a", JOB, RUNAWAYS[kind].encode(), Fetch())
    assert caught.value.reason == "too_deep"
    assert (await readers.read("a", JOB, b"<p>Tea", Fetch())).text == "Tea"


async def test_workers_are_reused_replaced_and_given_no_secrets(readers, monkeypatch):
    monkeypatch.setenv("EXAMPLE_KEY", "secret")
    limits = Fetch(workers=1)
    with pytest.raises(Unreadable, match="could not be read as PDF"):
        await readers.read("a", Job(Media.PDF, "", JOB.url), b"no PDF", limits)
    [first] = workers()
    assert "EXAMPLE_KEY" not in first.environ()

    finished = []

    async def read(agent, n):
        assert (await readers.read(agent, JOB, b"<p>%d" % n, limits)).text == str(n)
        finished.append(agent)

    await asyncio.gather(*(read("busy", n) for n in range(6)), read("other", 6))
    assert finished.index("other") == 1  # not behind the whole backlog
    assert workers() == [first]

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(readers.read("a", JOB, HEAVY, limits), 0.01)
    assert not workers()
    await read("a", 7)


def test_a_busy_worker_dies_with_the_gateway():
    script = """
import asyncio
from gateway.fetch.extract.pool import *
from gateway.fetch.extract.document import *
job = Job(Media.HTML, "text/html", "https://a.test/")
async def main():
    readers = ExtractorPool()
    await readers.read("a", job, b"<p>a", Fetch())
    print(flush=True)
    await asyncio.sleep(600)
asyncio.run(main())"""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE
    ) as owner:
        try:
            owner.stdout.readline()
            [worker] = workers(owner.pid)
            worker.suspend()  # so that, like one deep in a parser, it cannot see its input close
        finally:
            owner.kill()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_for(gone, "the worker to die")
