"""`doorstep check`, `doorstep explain`, and the policy in a running gateway."""

import importlib
import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from gateway.policy.json_schema import json_schema
from tests.harness import wait_for


def command(gateway, name, *args):
    """In this process, which saves the start of one."""
    app = importlib.import_module(f"gateway.cli.{name}").app
    return CliRunner().invoke(app, list(map(str, args)), env=gateway.env)


def explain(gateway, *args):
    done = command(gateway, "explain", *args, "--json")
    assert done.exit_code == 0, done.exception
    answer = json.loads(done.stdout)
    return answer | {step["stage"]: step for step in answer["stages"]}


def test_check_makes_the_folder_that_it_names_to_a_newcomer(tmp_path):
    newcomer = SimpleNamespace(env={"DOORSTEP_HOME": str(tmp_path / "new")})
    policies = tmp_path / "new" / "policies"
    assert str(policies) in command(newcomer, "check").stdout
    policies.rmdir()
    command(newcomer, "check")
    assert not policies.exists()  # an empty one would replace the policy that a gateway still holds


def test_check_lists_faults_and_passes_once_they_are_mended(make_gateway, tmp_path):
    stopped = make_gateway("defaults:\n  acess: deny\n  rate: fast\n", start=False)
    done = stopped.cli("check", check=False)
    assert done.returncode == 1
    assert "50-test.yaml:2: defaults.acess: unknown key; did you mean `access`?" in done.stderr
    assert "50-test.yaml:3: defaults.rate: write a rate such as" in done.stderr
    listed = json.loads(command(stopped, "check", "--json").stdout)
    assert [(fault["line"], fault["key"]) for fault in listed["faults"]] == [
        (2, "defaults.acess"),
        (3, "defaults.rate"),
    ]

    (draft := tmp_path / "draft.yaml").write_text("mode: report")
    done = command(stopped, "check", draft)
    assert "valid: draft.yaml" in done.stdout
    assert "warning: draft.yaml:1: mode" in done.stderr
    assert "no home at" in str(command(stopped, "check", "--home", tmp_path / "typo").exception)
    assert json.loads(command(stopped, "check", "--schema").stdout) == json_schema()


@pytest.mark.parametrize("running", [True, False])
def test_explain_asks_every_stage_and_sends_only_for_robots_txt(
    running, gateway, make_gateway, origin
):
    gateway = gateway if running else make_gateway(start=False)
    gateway.write_policy(
        f"""\
identity: {{url: "https://agents.test"}}
sites:
  - match: {origin.host}
    rate: 30/min
    hint: Use the API.
  - {{match: {origin.host}, methods: POST, access: ask}}
agents:
  shut: {{access: deny}}
"""
    )
    origin.robots("User-agent: *\nDisallow: /private\n")

    got = explain(gateway, origin.url("/private"), "--agent", "shut")
    assert (got["outcome"], got["policy"]["rule"]) == ("denied", "50-test.yaml:8")
    assert origin.seen == []

    got = explain(gateway, origin.url("/form"), "--method", "post")
    assert (got["outcome"], got["approval"]["rule"]) == ("approval", "50-test.yaml:6")
    assert got["guard"]["rule"].startswith("00-harness.yaml:")
    assert (got["pace"]["rule"], got["signing"]["rule"]) == ("50-test.yaml:4", "50-test.yaml:1")
    assert "30/min" in got["pace"]["detail"]
    assert [got[stage]["verdict"] for stage in ("robots", "holds", "signing")] == ["pass"] * 3

    text = gateway.cli("explain", origin.url("/private")).stdout
    assert "`Disallow: /private`" in text
    assert "Outcome: robots" in text
    assert "Hint: Use the API.  [50-test.yaml:5]" in text
    assert origin.requests() == []


def test_explain_shows_a_hold_with_or_without_the_gateway(make_gateway, origin):
    gateway = make_gateway()
    url = origin.page("/", status=429, headers={"Retry-After": "600"})
    gateway.client().get(url)
    assert explain(gateway, url)["holds"]["verdict"] == "refuse"
    gateway.stop()
    got = explain(gateway, url, "--offline")
    assert (got["outcome"], got["holds"]["verdict"]) == ("rate_limited", "refuse")


def test_explain_shows_the_guard_and_why_a_tunnel_is_opened(make_gateway, origin):
    stopped = make_gateway(start=False, env={"KEY": "a-long-enough-key"})
    (stopped.home.policies / "00-harness.yaml").write_text(
        "secrets: {hosts: api.openai.com, header: X-Key, env: KEY}"
    )
    got = explain(stopped, origin.url(host="127.0.0.1"))
    assert (got["reason"], got["guard"]["verdict"]) == ("private_address", "refuse")
    assert origin.seen == []
    text = command(stopped, "explain", "api.openai.com/v1", "--offline").stdout
    assert "It would be a tunnel, but 00-harness.yaml:1" in text
    assert "Adds X-Key." in text
    assert "a-long-enough-key" not in text


def test_a_hint_reaches_the_agent_and_report_mode_only_logs(gateway, origin):
    url, client = origin.page("/"), gateway.client()
    rule = f"sites: {{match: {origin.host}, access: deny, hint: Use the API.}}\n"
    gateway.write_policy(rule)
    refused = client.get(url)
    assert (refused.status_code, refused.json()["hint"]) == (403, "Use the API.")

    gateway.write_policy(rule + "mode: report")
    passed = client.get(url)
    assert passed.text == "Hello"
    assert "would_refuse" in json.dumps(gateway.decision(passed))
    assert explain(gateway, url)["policy"]["verdict"] == "report"
    assert gateway.client(token="wrong").get(origin.url(scheme="http")).status_code == 407
    assert client.get(f"{gateway.operator_url}/healthz").status_code == 403


def test_an_edit_applies_by_itself_and_a_bad_one_changes_nothing(gateway, origin):
    url, client = origin.page("/"), gateway.client()
    file = gateway.home.policies / "50-test.yaml"
    assert client.get(url).status_code == 200
    file.write_text(f"sites: {{match: {origin.host}, access: deny}}")
    wait_for(lambda: client.get(url).status_code == 403, "the edit to apply")
    file.write_text("sites: {mtach: x}")
    wait_for(lambda: "50-test.yaml:1: sites.mtach" in gateway.output, "the fault to be logged")
    assert client.get(url).status_code == 403


@pytest.mark.parametrize(
    "policy",
    [
        "defaults: {access: deny}",
        "agents: {default: {access: deny}}",
        "sites: [{match: '*.test', access: deny}]",
        "agents: {default: {sites: {match: '*.test', access: deny}}}",
    ],
)
def test_a_denial_names_a_mend_that_would_work(gateway, origin, policy):
    gateway.write_policy(policy)
    client = gateway.client()
    mend = client.get(origin.url()).json()["mend"]
    gateway.write_policy(mend.partition("policy file: ")[2], "60-mend.yaml")
    try:
        assert client.get(origin.url()).headers["Doorstep-Outcome"] == "not_found"  # by the site
        assert client.get(origin.url("/other")).status_code == 403
    finally:
        gateway.write_policy("", "60-mend.yaml")
