"""A session belongs to one replica under a fenced lease, and is reached through any."""

import signal

import pytest
from websockets.exceptions import InvalidStatus

from gateway.browser import records
from gateway.browser.errors import OwnedByPeer
from gateway.browser.records import SessionLease, SessionRecord
from gateway.store.tables.sessions import sessions
from tests.browser.sessions import NO_SPARE, Cdp, chromiums, folder_of, members_site, open_session
from tests.harness import wait_for


def test_a_lease_is_taken_only_once_it_has_run_out_and_fences_its_old_holder(store):
    with store.transaction() as conn:
        new = SessionRecord("ses_1", "shop", "a", "a", None, 0, 0)
        assert records.create(conn, new, 5, [])
        assert records.create(conn, new, 5, []) is None
        first = records.claim(conn, "ses_1", SessionLease("one", "http://one", 20), 0, [])
        with pytest.raises(OwnedByPeer) as elsewhere:
            records.claim(conn, "ses_1", SessionLease("two", "http://two", 39), 19, [])
        assert elsewhere.value.peer_url == "http://one"
        second = records.claim(conn, "ses_1", SessionLease("two", "http://two", 41), 21, [])
        assert not records.update(conn, first, {"lease_until": 99})
        assert records.update(conn, second, {"lease_until": 45})
        assert records.get(conn, "ses_1", None).lease_until == 45


def test_a_session_is_reached_through_any_replica_and_outlives_its_own(
    make_gateway, postgres, origin
):
    database = postgres.new_database()
    one = make_gateway(NO_SPARE, store=database)
    two = make_gateway(home=one.home.root, store=database)
    members_site(origin)
    made = open_session(one.api(), "shop")
    session = open_session(two.api(), "shop")
    assert session["id"] == made["id"] and f":{two.port}/" in session["cdp_url"]
    with Cdp(session["cdp_url"]) as cdp:
        cdp.page(origin.url("/login"))
        assert [each.metric("doorstep_browser_running") for each in (one, two)] == [1, 0]
        saved = folder_of(one, session) / "cookies.json"
        wait_for(lambda: saved.exists() and "short" in saved.read_text())
        one.stop(signal.SIGKILL)
        cdp.closed()

    def lease_ends(when):
        with two.transaction() as conn:
            conn.execute(sessions.update().values(lease_until=when))

    lease_ends(2**40)
    with pytest.raises(InvalidStatus) as refused:
        Cdp(session["cdp_url"])
    assert refused.value.response.headers["Doorstep-Reason"] == "session_elsewhere"
    lease_ends(0)
    with Cdp(session["cdp_url"]) as cdp:
        assert cdp.title(origin.url("/me")) == "long short"
        with two.transaction() as conn:  # as another replica deletes it
            records.delete(conn, two.home, session["id"])
        assert "stopped" in cdp.closed()
    wait_for(lambda: not folder_of(two, session).exists())
    assert chromiums(two.home.root) == []
    assert "Traceback" not in two.output
