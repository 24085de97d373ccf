"""The operator API."""

import pytest


def test_traffic_is_filtered_paged_and_followed(gateway, origin):
    def traffic(**query):
        gateway.sync()
        site = f"https://WWW.{origin.host}/pasted"
        return gateway.operator.get("/api/traffic", params={"site": site, **query}).json()

    def paths(page):
        return [row["url"].rpartition("/")[2] for row in page["decisions"]]

    origin.page("/a"), origin.page("/c")
    for path in "abc":
        gateway.client().get(origin.url(f"/{path}"))
    first = traffic(limit=2)
    assert paths(first) == ["c", "b"]
    assert paths(traffic(before=first["decisions"][-1]["id"])) == ["a"]
    assert paths(traffic(outcome="not_found")) == ["b"]
    gateway.client().get(origin.url("/d"))
    assert paths(traffic(after=first["newest"])) == ["d"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("GET", "traffic?outcome=great", "", 400, "outcome"),
        ("GET", "traffic?before=" + "9" * 30, "", 400, "before"),
        ("GET", "traffic?site=not+a+host", "", 400, "host"),
        ("GET", "sites?hours=0", "", 400, "hours"),
        ("GET", "approvals/%00", "", 404, "no approval"),
        ("POST", "approvals/x/approve", "{", 400, "JSON"),
        ("POST", "approvals/x/approve", '{"allow_for": "ever"}', 400, "duration"),
        ("POST", "approvals/x/deny", '{"allow_for": "5m"}', 400, "approve"),
        ("POST", "approvals/x/deny", '{"reason": "%s"}' % ("x" * 1001), 400, "1000"),
        ("POST", "holds/clear", "", 400, "`hold`"),
        ("POST", "agents/nobody/pause", "", 404, "no agent"),
        ("POST", "payments/x/resolve", '{"paid": "no"}', 400, "paid"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(gateway, method, path, body, status, named):
    reply = gateway.operator.request(method, f"/api/{path}", content=body)
    assert reply.status_code == status and named in reply.json()["detail"]


def test_the_second_of_two_people_is_told_of_the_first(gateway, origin):
    gateway.write_policy({"sites": [{"match": origin.host, "access": "ask"}]})
    ticket = gateway.client().get(origin.url()).json()["approval_id"]
    gateway.operator.post(f"/api/approvals/{ticket}/deny").raise_for_status()
    second = gateway.operator.post(f"/api/approvals/{ticket}/approve")
    assert (second.status_code, second.json()["approval"]["state"]) == (409, "denied")
