import asyncio
import itertools
import os
import signal
import threading
from unittest.mock import Mock, patch

import pytest
import sqlalchemy as sa

from gateway.model.call import Call, Door, Result
from gateway.model.caller import Caller
from gateway.model.message import Request
from gateway.model.outcome import Outcome, Verdict
from gateway.model.target import Target
from gateway.observe.decisions import DecisionLog, _insert, _insert_missing
from gateway.observe.journal import Journal
from gateway.observe.search import Filter, search
from gateway.policy.schema.observe import Log
from gateway.store.database import StoreUnavailable
from tests.harness import wait_for
from tests.observe.test_decisions import row


@pytest.fixture
def journal(tmp_path):
    opened = Journal(tmp_path / "journal")
    opened.open()
    yield opened
    opened.close(all_stored=True)


@pytest.fixture
def log(store, journal):
    return DecisionLog(Mock(), store, Mock(), Mock(), str, Mock(), journal)


def record(log, made):
    log._waiting.append(made)
    log._journal.append(made)


def stored(store):
    with store.transaction() as conn:
        return sorted(each["at"] for each in search(conn, Filter(), 100))


def left_in(tmp_path):
    files = Journal(tmp_path / "journal").left_behind()
    return sorted(each["at"] for rows in files for each in rows)


def test_a_killed_gateways_records_are_each_logged_once(make_gateway, origin):
    gateway, url = make_gateway({"defaults": {"kind": "api"}}), origin.page("/p", "text")
    client = gateway.client()
    replies = [client.get(url)]
    gateway.decision(replies[0])
    with gateway.transaction():
        replies += [client.get(url) for _ in range(5)]  # while the store takes no write
        wait_for(lambda: gateway.metric("doorstep_requests_total") == 6)
        gateway.stop(signal.SIGKILL)
    assert len(gateway.decisions()) == 1

    logged = [record["request_id"] for record in gateway.start().decisions()]
    assert logged == [reply.headers["Doorstep-Request-Id"] for reply in replies]
    assert gateway.stop() == 0
    assert list(gateway.home.state.glob("journal/*")) == []


def test_a_request_in_progress_is_logged_once_after_a_kill(make_gateway, origin):
    gateway = make_gateway({"defaults": {"kind": "api"}})
    origin.route("/order", lambda _: asyncio.sleep(90))
    head = f"POST /order?card=PRIVATE HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\n"
    with gateway.connect(origin.host, origin.port, agent="buyer") as sock:
        sock.sendall(f"{head}Content-Length: 0\r\n\r\n".encode())
        wait_for(lambda: origin.requests("/order"))
        for _ in range(3):  # each empties one of the journal's files
            gateway.decision(gateway.client().get(origin.page("/p", "text")))
        gateway.stop(signal.SIGKILL)
    assert b"PRIVATE" not in b"".join(p.read_bytes() for p in gateway.home.state.glob("journal/*"))

    *others, order = gateway.start().decisions()
    assert [each["outcome"] for each in others] == ["ok"] * 3
    expected = {"agent": "buyer", "method": "POST", "url": origin.url("/order?card=")}
    assert (expected | {"outcome": "error", "reason": "gateway_ended"}).items() <= order.items()
    assert "may have reached the site" in gateway.cli("log", "--outcome", "error").stdout


def test_a_request_that_ended_in_the_newer_file_is_not_in_progress_in_the_older(journal, tmp_path):
    for number in (1, 2):
        journal.begin(row(number))
    journal.append(row(3))
    with pytest.raises(TimeoutError), journal.storing():
        journal.forget("1")
        journal.append(row(4, request_id="1"))
        raise TimeoutError
    journal.close(all_stored=False)
    assert left_in(tmp_path) == [2, 3, 4]


def test_a_journal_that_cannot_be_read_does_not_stop_the_gateway(make_gateway, origin):
    gateway = make_gateway()
    gateway.stop()
    (gateway.home.state / "journal").rmdir()
    (gateway.home.state / "journal").touch()
    assert gateway.start().decision(gateway.client().get(origin.page("/p", "text")))


def test_only_what_was_stored_is_forgotten(journal, tmp_path):
    journal.append(row(1))
    with journal.storing():
        journal.append(row(2))
    for number in (3, 4):
        with pytest.raises(TimeoutError), journal.storing():
            journal.append(row(number))
            raise TimeoutError
    assert left_in(tmp_path) == [], "a running gateway's records are its own"
    journal.close(all_stored=False)
    assert left_in(tmp_path) == [2, 3, 4]
    assert left_in(tmp_path) == []


def test_a_torn_line_loses_no_other(journal, tmp_path):
    journal.append(row(1))
    for path in tmp_path.glob("journal/*"):
        with path.open("ab") as file:
            file.write(b'\n{"at": 2, "ag')
    journal.append(row(3))
    journal.close(all_stored=False)
    assert left_in(tmp_path) == [1, 3]


def test_batches_of_any_size_share_few_statements(store):
    statements, rows = set(), []
    with store.transaction() as conn:
        sa.event.listen(conn, "before_cursor_execute", lambda *given: statements.add(given[2]))
        for size in range(1, 70):
            rows += (batch := [row(len(rows) + n) for n in range(size)])
            _insert(conn, batch)
        assert len([each for each in statements if each.startswith("INSERT")]) == 6
        found = search(conn, Filter(), 5000)
    assert sorted(each["at"] for each in found) == list(range(len(rows)))


def test_a_record_that_was_stored_before_the_end_is_not_repeated(store):
    rows = [row(1_800_000_000.123456 + number, request_id="same") for number in range(4)]
    with store.transaction() as conn:
        _insert(conn, rows[:2])
        _insert_missing(conn, rows[1:])
        _insert_missing(conn, rows)
        assert [each["at"] for each in search(conn, Filter(), 100)] == [r["at"] for r in rows]


async def test_a_flush_that_is_cancelled_repeats_nothing(log, store):
    record(log, row(1))
    flushing = asyncio.create_task(log.flush())
    begun, go_on = threading.Event(), threading.Event()

    def insert(conn, rows):
        begun.set()
        go_on.wait()
        _insert(conn, rows)

    with patch("gateway.observe.decisions._insert", insert):
        await asyncio.to_thread(begun.wait)
        flushing.cancel()
        go_on.set()
        await asyncio.wait([flushing])
    await log.flush()
    assert stored(store) == [1]


async def test_nor_does_a_commit_whose_answer_was_lost(log, store):
    async def unanswered(*args, write=store.write):
        await write(*args)
        raise StoreUnavailable

    record(log, row(1))
    with patch.object(store, "write", unanswered), pytest.raises(StoreUnavailable):
        await log.flush()
    record(log, row(2))
    await log.flush()
    assert stored(store) == [1, 2]


async def test_records_that_the_store_refuses_do_not_pile_up(log, journal, tmp_path):
    for number in range(3):
        record(log, row(number, agent=None))
        await log.flush()
    journal.close(all_stored=False)
    assert left_in(tmp_path) == []


async def test_a_journal_that_the_store_refuses_keeps_no_other_out(log, store, tmp_path):
    for made in (row(1, agent=None), row(2), {"at": 3}, row(4)):
        (ended := Journal(tmp_path / "journal")).open()
        ended.append(made)
        ended.close(all_stored=False)
    await log.recover()
    assert (stored(store), left_in(tmp_path)) == ([2, 4], [])


def test_room_for_one_file_only_does_not_stop_the_log(tmp_path):
    journal, first = Journal(tmp_path), os.open(tmp_path / "a.draft", os.O_CREAT | os.O_WRONLY)
    with (
        patch("secrets.token_hex", return_value="a"),
        patch("os.open", side_effect=[first, OSError("No space left on device")]),
        pytest.raises(OSError, match="No space"),
    ):
        journal.open()
    with journal.storing():
        journal.append(row(1))


def test_a_request_that_the_stop_cuts_off_is_logged(make_gateway, origin):
    gateway = make_gateway({"limits": {"drain": 0}})
    origin.route("/robots.txt", lambda _: asyncio.sleep(90))
    with gateway.connect(origin.host, origin.port) as sock:
        sock.sendall(f"GET / HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\n\r\n".encode())
        wait_for(lambda: origin.requests("/robots.txt"))
        assert gateway.stop() == 0
    assert len(gateway.decisions(door="robots")) == 1


def test_the_older_file_is_stored_first(tmp_path):
    times = [1_800_000_000 + number / 4 for number in range(8)]
    for at in times:
        (ended := Journal(tmp_path)).open()
        ended.append({"at": at})
        ended.close(all_stored=False)
    assert [each["at"] for rows in Journal(tmp_path).left_behind() for each in rows] == times


def new_call():
    return Call(Caller("agent"), Door.PROXY, Request.of("GET", Target.parse("https://a.test/")))


@pytest.fixture
def outage(store, journal, monkeypatch):
    """A log that keeps 4 records in memory and 12 on disk, and a way to make its records."""
    monkeypatch.setattr("gateway.observe.decisions._MAX_WAITING", 4)
    monkeypatch.setattr("gateway.observe.decisions._RECOVERED_AT_ONCE", 3)
    policy, times = Mock(), itertools.count()
    policy.settings.log = Log(max_rows=12)
    clock, dropped = Mock(now=lambda: next(times)), Mock()
    metrics = Mock(counter=lambda *_: dropped)
    log = DecisionLog(policy, store, clock, metrics, str, Mock(on=False), journal)

    def make(count, *, finish=True):
        calls = [new_call() for _ in range(count)]
        for call in calls:
            log.begin(call)
            if finish:
                log.record(call, Result(Verdict(Outcome.OK)))
        return [call.id for call in calls]

    return log, make, dropped.inc


def logged(store):
    with store.transaction() as conn:
        return [each["request_id"] for each in search(conn, Filter(), 100)]


async def test_an_outage_longer_than_memory_allows_loses_nothing(outage, store, tmp_path):
    (log, make, drop), made = outage, []
    make(1, finish=False)
    for _ in range(5):
        made += make(3)
        down = patch.object(store, "write", side_effect=StoreUnavailable)
        with down, pytest.raises(StoreUnavailable):
            await log.flush()
        assert len(log._waiting) <= 4
    await log.flush()
    assert (logged(store), drop.call_count) == (made, 0)
    assert len(list(tmp_path.glob("journal/*"))) == 2


async def test_nor_does_a_write_that_hangs_meanwhile(outage, store):
    (log, make, _), go_on = outage, asyncio.Event()

    async def slow(*args, write=store.write):
        await go_on.wait()
        await write(*args)

    made = make(2)
    with patch.object(store, "write", side_effect=slow) as write:
        flushing = asyncio.create_task(log.flush())
        while not write.called:
            await asyncio.sleep(0)
        made += make(9)
        go_on.set()
        await flushing
    await log.flush()
    assert logged(store) == made


async def test_the_disk_keeps_no_more_than_the_store_would(outage, store):
    log, make, drop = outage
    made = make(20)
    await log.flush()
    made[16:] = make(9)
    await log.flush()
    assert (logged(store), drop.call_count) == (made, 4)


async def test_what_a_full_disk_did_not_take_stays_in_memory(outage, journal, store):
    log, make, drop = outage
    with patch.object(journal._files[0], "io", Mock(write=Mock(side_effect=OSError))):
        made = make(2)
    made += make(3)
    await log.flush()
    assert (logged(store), drop.call_count) == (made[:4], 1)


@pytest.mark.parametrize("others", [4, 16], ids=["memory is full", "so is the journal"])
async def test_a_request_that_ends_with_no_room_left_is_logged_once(outage, store, others):
    log, make, _ = outage
    log.begin(slow := new_call())
    made = make(others)
    log.record(slow, Result(Verdict(Outcome.OK)))
    await log.flush()
    assert logged(store) == [*made, slow.id]


async def test_records_from_before_the_journal_could_be_opened_stay_too(outage, journal, store):
    log, make, drop = outage
    journal.close(all_stored=True)
    made = make(2)
    journal.open()
    made += make(3)
    await log.flush()
    assert (logged(store), drop.call_count) == (made[:4], 1)
