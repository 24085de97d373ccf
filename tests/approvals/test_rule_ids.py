"""What a person allowed names its rule in a way that an upgrade does not change."""

from gateway.approvals.allowances import rule_id
from gateway.model.target import Target
from gateway.policy import load
from gateway.policy.files import PolicyFile, shipped_default

OWN = "sites: [{match: a.test, access: ask}, {match: b.test, access: ask}]"


def test_a_rule_keeps_its_id_when_more_rules_are_shipped(monkeypatch):
    old, shipped = load.parse_policy(OWN), shipped_default()
    more = shipped.data.replace(b"\nsites:\n", b"\nsites:\n  - {match: new.test, kind: api}\n")
    monkeypatch.setattr(load, "shipped_default", lambda: PolicyFile(shipped.name, more, True))
    new = load.parse_policy(OWN)
    assert len(new.settings.sites) == len(old.settings.sites) + 1

    for index, host in enumerate(("a.test", "b.test"), 5):
        was, now = (p.rules("me", "POST", Target.parse(f"https://{host}/")) for p in (old, new))
        assert rule_id(old, was) == rule_id(new, now) == f"{old.digest}.sites.{index}.access"
        assert new.key_of(old.stored_key(was.access_key)) == now.access_key
