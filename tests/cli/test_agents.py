import json


def test_a_fault_in_the_policy_does_not_stop_a_pause(make_gateway):
    gateway = make_gateway("defaults: {acess: deny}", start=False)
    assert gateway.cli("agents", "pause", "default").stdout == "Paused: default.\n"


def test_the_command_and_the_console_see_each_others_pause(make_gateway):
    gateway = make_gateway({"agents": {"research": {}}})
    assert "no agent 'nobody'" in gateway.cli("agents", "pause", "nobody", check=False).stderr
    gateway.cli("agents", "pause", "research")
    assert gateway.operator.get("/api/status").json()["paused"] == ["research"]
    gateway.operator.post("/api/agents/research/resume").raise_for_status()
    listed = json.loads(gateway.cli("agents", "list", "--json").stdout)
    assert {row["name"]: row["paused"] for row in listed} == {"default": False, "research": False}
