"""Rules for some agents, patterns in agents' names, and `exact`."""

import json

import pytest

from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Request
from gateway.model.target import Target
from gateway.policy.advice import advice
from gateway.policy.contest import contest
from gateway.policy.faults import PolicyError
from gateway.policy.load import parse_policy
from gateway.secrets.scope import choose
from tests.policy.test_policy import rules, sites

FAMILY = """
agents:
  "research-*":
    rate: 5/s
    purpose: ai-input
    identity: {name: Scholar}
    sites: [{match: social.test, access: deny}, {match: wiki.test, access: deny}]
  "*-eu": {rate: 2/s, browser: false}
  research-lead:
    rate: 9/s
    sites: [{match: wiki.test, access: allow}]
"""


def test_a_site_rule_for_some_agents_loosens_for_them_alone():
    policy = parse_policy(
        sites(
            "match: a.test, agents: ['shop-*', bob], robots: report",
            "match: a.test, robots: enforce",
        )
    )
    agents = ["shop-1", "shop-", "bob", "bobby", "Shop-1", "myshop-1", "default"]
    assert [a for a in agents if rules(policy, agent=a).robots == "report"] == agents[:3]


@pytest.mark.parametrize(
    ("deny", "allow", "wins"),
    [
        ("match: a.test", "match: a.test, agents: 'shop-*'", "allow"),
        ("match: a.test, agents: 'shop-*'", "match: a.test, agents: shop-eu", "allow"),
        ("match: a.test, agents: 's*'", "match: a.test, agents: 'shop-*'", "allow"),
        ("match: a.test, agents: shop-eu", "match: a.test, agents: 'shop-*'", "deny"),
        ("match: a.test, agents: '*-eu'", "match: a.test, agents: 'shop-*'", "deny"),
        ("match: a.test, paths: /x", "match: a.test, agents: shop-eu", "deny"),
        ("match: '*', agents: shop-eu", "match: a.test", "deny"),
        ("match: a.test, paths: /x", "match: a.test, paths: /x, exact: true", "allow"),
    ],
)
def test_the_agent_is_one_more_way_to_be_specific_whatever_the_order(deny, allow, wins):
    lines = [f"{deny}, access: deny", f"{allow}, access: allow"]
    for order in (lines, lines[::-1]):
        assert rules(sites(*order), "a.test/x", agent="shop-eu").access == wins


def test_an_agents_own_limits_still_narrow_a_rule_that_names_it():
    text = sites("match: a.test, agents: a, access: allow") + "agents: {'a*': {access: deny}}"
    assert rules(text, agent="a").access == "deny"


def test_entries_add_up_and_the_narrower_name_wins_key_by_key():
    policy = parse_policy(FAMILY)
    names = ("research-1", "research-eu", "research-lead", "other")
    assert [policy.agent(name).rate for name in names] == [5, 2, 9, None]
    assert [policy.agent(name).browser for name in names] == [True, False, True, True]
    assert [policy.agent(name).purpose for name in names] == ["ai-input"] * 3 + [None]
    assert [policy.identity(name).name == "Scholar" for name in names] == [True] * 3 + [False]
    assert rules(policy, "social.test", agent="research-lead").access == "deny"
    assert [rules(policy, "wiki.test", agent=n).access for n in names[1:]] == [
        "deny",
        "allow",
        "allow",
    ]
    assert policy.where("agents", "research-eu", "rate") == "1.yaml:8"
    assert not advice(policy, [])


def test_exact_leaves_out_subdomains_and_what_lies_beneath():
    policy = parse_policy(
        sites("match: a.test, paths: [/, /x, /y/, /z/*, '*.pdf'], exact: true, access: deny")
    )
    hit = ["a.test/", "a.test/x", "a.test/y/", "a.test/z/1/2", "a.test/q/a.pdf"]
    missed = ["www.a.test/x", "a.test/w", "a.test/x/", "a.test/y/1", "a.test/a.pdf/1"]
    assert [each for each in hit + missed if rules(policy, each).access == "deny"] == hit


def test_a_secret_takes_patterns():
    policy = parse_policy("secrets: [{hosts: a.test, header: X-Key, env: K, agents: 'ci-*'}]")
    assert [policy.secrets_for(agent, "a.test") for agent in ("ci-1", "cid")] == [[0], []]


def test_a_secret_for_a_name_beats_a_later_one_for_its_family():
    held = [
        {"hosts": "a.test", "header": "X-Key", "env": "K", "agents": a} for a in ("ci-1", "ci-*")
    ]
    secrets = parse_policy(json.dumps({"secrets": held})).settings.secrets
    request = Request.of("GET", Target.parse("https://a.test"))
    for agent, sent in (("ci-1", 0), ("ci-2", 1)):
        chosen = choose(enumerate(secrets), Call(Caller(agent), Door.PROXY, request))
        assert [n for n, withheld in chosen if not withheld] == [sent]


@pytest.mark.parametrize(("tunnel", "limit"), [("agents: 'a*', ", ""), ("", "agents: 'a*', ")])
def test_a_tunnel_may_not_hide_what_one_agents_rule_must_see(tunnel, limit):
    with pytest.raises(PolicyError, match="needs to see inside"):
        parse_policy(
            sites(
                f"{tunnel}match: a.test, kind: tunnel",
                f"{limit}match: a.test, paths: /x, access: deny",
            )
        )


def test_a_slip_in_a_familys_name_is_noticed():
    named = parse_policy(FAMILY).named
    assert named.knows("research-2") and not named.knows("reserch-2")
    assert [named.nearest(name, 0.85) for name in ("reserch-2", "coder")] == ["research-*", None]


def test_explain_says_which_rule_holds_and_why():
    policy = parse_policy(
        sites(
            "match: a.test, robots: enforce",
            "match: a.test, paths: /x, access: ask",
            "match: a.test, agents: 'shop-*', robots: report, access: allow",
        )
    )
    assert contest(policy, "shop-1", "GET", Target.parse("https://a.test/x")) == [
        ("access", "*", "1.yaml:3", "holds"),
        ("access", "shop-*", "1.yaml:4", "yields to 1.yaml:3, which is stricter"),
        ("robots", "shop-*", "1.yaml:4", "holds"),
        ("robots", "*", "1.yaml:2", "yields to 1.yaml:4, which is narrower"),
    ]
    assert not contest(policy, "other", "GET", Target.parse("https://a.test/x"))


def test_explain_says_which_entry_holds():
    policy = parse_policy(FAMILY, "agents: {research-eu: {access: allow, purpose: ai-input}}")
    said = contest(policy, "research-eu", "GET", Target.parse("https://a.test"))
    assert [(claim.key, claim.agents, claim.result.partition(":")[0]) for claim in said] == [
        ("access", "research-eu", "agrees with shipped/default.yaml"),
        ("agent's browser", "*-eu", "holds"),
        ("agent's purpose", "research-eu", "holds"),
        ("agent's purpose", "research-*", "agrees with 2.yaml"),
        ("agent's rate", "*-eu", "holds"),
        ("agent's rate", "research-*", "yields to 1.yaml"),
    ]
