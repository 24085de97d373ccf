import signal

import pytest

from gateway.observe.decisions import _insert, _insert_missing
from gateway.observe.journal import Journal
from gateway.observe.search import Filter, search
from tests.harness import wait_for
from tests.observe.test_decisions import row


@pytest.fixture
def journal(tmp_path):
    opened = Journal(tmp_path / "journal")
    opened.open()
    yield opened
    opened.close(all_stored=True)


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
