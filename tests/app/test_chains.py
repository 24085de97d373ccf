"""`explain`, `check` and a kept page meet the stages that a real request does."""

from tests.auth.making import api, delegate, proxy, reason
from tests.fetch.extract.samples import ARTICLE


def explain(gateway, url):
    return gateway.operator.post("/api/explain", json={"url": url}).json()


def test_explain_lists_the_stages_in_the_order_of_the_chain(gateway, origin):
    stages = [step["stage"] for step in explain(gateway, origin.url())["stages"]]
    assert " ".join(stages) == (
        "policy kind evidence robots loops approval cache payment holds pace secrets signing guard"
    )


def test_explain_and_check_know_of_a_loop(gateway, origin):
    url, client = origin.url("/missing"), gateway.client()
    assert [reason(client.get(url)) for _ in range(6)][-1] == "loop_breaker"
    assert explain(gateway, url)["reason"] == "loop_breaker"
    assert gateway.api().post("/v1/check", json={"url": url}).json()["reason"] == "loop_breaker"


def test_check_knows_of_a_spent_quota_and_a_kept_page_needs_none(gateway, origin):
    grant, url = delegate(gateway, requests=1), origin.page("/", ARTICLE)
    client = api(gateway, grant)
    assert client.post("/v1/check", json={"url": url}).status_code == 200
    assert client.post("/v1/fetch", json={"url": url, "max_chars": 100}).json()["truncated"]
    assert reason(proxy(gateway, grant).get(url)) == "grant_quota"
    assert client.post("/v1/check", json={"url": url}).json()["reason"] == "grant_quota"
    assert client.post("/v1/fetch", json={"url": url, "offset": 100}).json()["cached"]
    assert len(origin.requests()) == 1
