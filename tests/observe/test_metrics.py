import re
import time

from tests.harness.world import NAVIGATION


def values_of(gateway, label):
    return set(re.findall(rf'\b{label}="([^"]*)"', gateway.operator.get("/metrics").text))


def test_labels_are_capped_and_nothing_goes_uncounted(make_gateway, origin):
    gateway = make_gateway({"metrics": {"max_sites": 2, "max_agents": 2}})
    origin.page("/wall", "Forbidden", 403)
    for number in range(4):
        response = gateway.client(f"job{number}").get(origin.url("/wall", f"s{number}.test"))
        gateway.decision(response)
    assert values_of(gateway, "site") == {"s0.test", "s1.test", "other"}
    assert values_of(gateway, "agent") == {"job0", "job1", "other"}
    assert gateway.metric("doorstep_requests_total", outcome="wall") == 4
    assert gateway.metric("doorstep_walls_total", site="other") == 2


def test_assets_and_bad_tokens_take_no_site_label(gateway, origin):
    picture = origin.page("/picture", b"", type="image/png")
    asset = {"Sec-Fetch-Dest": "image", "Sec-Fetch-Mode": "no-cors", "Sec-Fetch-Site": "cross-site"}
    gateway.client().get(origin.page("/", host="pages.test"), headers=NAVIGATION)
    assert gateway.decision(gateway.client().get(picture, headers=asset))["kind"] == "asset"
    stranger = gateway.client(token="dst_wrong").get(origin.url("/", scheme="http"))
    assert stranger.status_code == 407
    assert origin.host not in values_of(gateway, "site")


def test_the_sites_time_is_apart_from_ours_and_from_the_queue(make_gateway, raw_origin):
    def slow(sock, _head):
        time.sleep(0.3)
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nHello")

    gateway, site = make_gateway({"defaults": {"rate": "1/s", "burst": 1}}), raw_origin(slow)
    client, began = gateway.client(), time.monotonic()
    responses = [client.get(site.url()) for _ in range(2)]
    gateway.decision(responses[-1])
    elapsed = time.monotonic() - began
    parts = ("upstream", "queued", "overhead")
    spent = {part: gateway.metric(f"doorstep_{part}_seconds_sum") for part in parts}
    assert spent["upstream"] >= 0.6
    assert min(spent.values()) > 0
    assert sum(spent.values()) <= elapsed, "some time was counted twice"
    assert gateway.metric("doorstep_body_bytes_total", direction="received") == 10
