"""A session is known by its id or its name, and a slip in either makes no new one."""

import pytest
from aiohttp import web

from gateway.browser import records
from gateway.model.caller import Caller
from gateway.model.outcome import Refusal
from tests.browser.sessions import ARTICLE, open_session


def tool(api, name, **arguments):
    params = {"name": name, "arguments": arguments}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    accept = {"Accept": "application/json, text/event-stream"}
    return api.post("/mcp", json=call, headers=accept).json()["result"]["structuredContent"]


def test_every_door_takes_an_id_or_a_name_and_a_slip_makes_no_session(pooled, origin):
    @origin.route("/me")
    def me(request):
        who = request.cookies.get("who", "nobody")
        return web.Response(text=f"<title>{who}</title>{ARTICLE}", content_type="text/html")

    def fetch(api, which):
        return api.post("/v1/fetch", json={"url": origin.url("/me"), "session": which}).json()

    api, state = pooled.api("namer"), {"cookies": [{"name": "who", "value": "ada"}]}
    state["cookies"][0]["domain"] = origin.host
    made = open_session(api, "my shop", storage_state=state)["id"]
    for which in (made, "my shop"):
        assert fetch(api, which)["title"] == "ada"
        assert open_session(api, which)["id"] == made
        assert api.get(f"/v1/sessions/{which}").json()["id"] == made
        assert api.get(f"/v1/sessions/{which}/files").json() == {"files": []}
        assert api.post(f"/v1/sessions/{which}/snapshot").status_code == 200
        assert tool(api, "browser_open", session=which)["id"] == made
        assert pooled.operator.post(f"/api/sessions/{which}/trace", json={"on": False}).is_success
        grant = api.post("/v1/grants", json={"sessions": [which]}).json()
        for asked in (made, "my shop"):
            assert open_session(pooled.api(token=grant["token"]), asked)["id"] == made

    stranger = pooled.api(token=api.post("/v1/grants", json={}).json()["token"])
    assert fetch(api, "my shpo")["reason"] == "no_session"
    for caller, which in ((api, made[:-1]), (stranger, made), (pooled.api("other"), made)):
        assert fetch(caller, which)["reason"] == "no_session"
        assert caller.post("/v1/sessions", json={"name": which}).json()["reason"] == "no_session"
        assert tool(caller, "browser_snapshot", session=which)["reason"] == "no_session"
    listed = pooled.operator.get("/api/sessions").json()["sessions"]
    assert [each["id"] for each in listed] == [made]

    api.post("/v1/sessions/my shop/handover", json={"url": origin.url("/me")}).raise_for_status()
    assert api.delete("/v1/sessions/my shop/handover").status_code == 204
    assert api.delete("/v1/sessions/my shop").status_code == 204
    assert api.get("/v1/sessions").json() == {"sessions": []}


def test_an_id_outranks_a_name_and_the_operator_must_choose_between_namesakes(store):
    rows = [("ses_1", "shop", "a"), ("ses_2", "ses_1", "a"), ("ses_3", "shop", "b")]
    with store.transaction() as conn:
        for session_id, name, agent in rows:
            records.create(
                conn, records.SessionRecord(session_id, name, agent, agent, None, 0, 0), 9, []
            )
        assert records.get(conn, "ses_1", Caller("a")).name == "shop"
        assert records.only(conn, "shop", "b").id == "ses_3"
        assert records.only(conn, "shop\0") is None
        with pytest.raises(Refusal, match="Several sessions"):
            records.get(conn, "shop", None)
