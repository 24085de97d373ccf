"""Two gateways on one PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.doors.console.chromium import sign_in_link


def test_a_link_a_wait_and_an_approval_cross_replicas(make_gateway, postgres, origin):
    store = postgres.new_database()
    one = make_gateway({"defaults": {"access": "ask"}}, store=store)
    two = make_gateway(home=one.home.root, store=store)
    url, token = origin.page("/"), one.token()
    clients = [each.client(token=token) for each in (one, two)]
    [ticket] = {client.post(url).json()["approval_id"] for client in clients}

    link = sign_in_link(one, "night shift")
    with httpx.Client(base_url=two.operator_url, trust_env=False) as browser:
        key = browser.get(link.removeprefix(one.operator_url)).headers["Location"].split("=")[1]
        assert browser.get(link).status_code == 401
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(one.api(token=token).get, f"/v1/approvals/{ticket}?wait=300")
            bearer = {"Authorization": f"Bearer {key}"}
            decided = browser.post(f"/api/approvals/{ticket}/approve", headers=bearer).json()
            assert waiting.result().json()["state"] == "approved"
    assert decided["decided_by"] == "night shift (console)"

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda client: client.post(url), clients * 3))
    assert [reply.status_code for reply in replies].count(200) == len(origin.requests()) == 1

    ticket = clients[0].post(url, data={"pin": "4321"}).json()["approval_id"]
    revealed = two.operator.post(f"/api/approvals/{ticket}/reveal", json={"number": 1})
    assert revealed.json() == {"name": "pin", "value": "4321"}
