"""A gateway whose wall clock is stepped."""

import os

from tests.harness import ROOT, wait_for

# Python imports this at start. The machine's own clock is never touched.
STEPPED = """
import pathlib, time
true, step = time.time, pathlib.Path(__file__).with_name("step")
time.time = lambda: true() + float(step.read_text())
"""


def test_a_jump_prunes_no_log_and_a_step_back_stretches_no_hold(make_gateway, origin, tmp_path):
    def step(seconds):
        (tmp_path / "draft").write_text(str(seconds))
        (tmp_path / "draft").replace(tmp_path / "step")

    (tmp_path / "sitecustomize.py").write_text(STEPPED)
    step(0)
    env = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    gateway = make_gateway(env=env)
    client, url = gateway.client(), origin.page("/", status=429, headers={"Retry-After": "600"})
    first = gateway.decision(client.get(url))

    step(-7200)
    assert 0 < client.get(url).json()["retry_after"] <= 600

    noted = (gateway.home.state / "clock.json").read_bytes
    before = noted()
    step(400 * 86400)
    assert 0 < client.get(url).json()["retry_after"] <= 600
    wait_for(lambda: noted() != before, "the gateway's next sweep")
    assert gateway.decisions(request_id=first["request_id"])
