import asyncio
import os
import signal
import threading
from unittest.mock import Mock, patch

import pytest

from gateway.observe.decisions import DecisionLog, _insert, _insert_missing
from gateway.observe.journal import Journal
from gateway.observe.search import Filter, search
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
