"""Chains of grants, without a gateway. The policy's own matcher says what a pattern means."""

import itertools
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import sqlalchemy as sa

from gateway.auth.grants import limits, records
from gateway.auth.grants.terms import Terms, derive
from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.grant import Grant, in_force
from gateway.model.message import Request
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.policy.load import parse_policy
from gateway.policy.schema.grants import GrantLimits

AGENT, LIMITS = Caller("bot"), GrantLimits()
NAMES = ["test", "a.test", "x.a.test", "y.x.a.test", "xa.test", "b.test", "a.test.b.test"]
PATTERNS = ["*", "127.0.0.1", *NAMES, *(f"*.{name}" for name in NAMES)]
HOSTS = ["127.0.0.1", "127.0.0.2", "other.example", *NAMES, *(f"new.{name}" for name in NAMES)]
METHODS = ["GET", "POST", "DELETE"]
REQUESTS = list(itertools.product(METHODS, HOSTS))


@cache
def matched(pattern):
    rules = {"defaults": {"access": "deny"}, "sites": [{"match": pattern, "access": "allow"}]}
    policy = parse_policy(json.dumps(rules))
    return {host for host in HOSTS if not policy.closes("bot", host)}


def meant(terms):
    hosts = set().union(*map(matched, terms.hosts or ["*"]))
    return set(itertools.product(terms.methods or METHODS, hosts))


def allowed(chain):
    passed = set()
    for method, host in REQUESTS:
        target = Target.of("https", host, 443, "/")
        try:
            limits.check(Call(Caller("bot", grants=chain), Door.PROXY, Request.of(method, target)))
        except Refusal:
            continue
        passed.add((method, host))
    return passed


def random_terms(rng):
    every = {
        "hosts": rng.sample(PATTERNS, rng.randint(1, 2)),
        "methods": rng.sample(METHODS, rng.randint(1, 3)),
        "budget": f"USD {rng.randint(0, 3)}",
        "requests": rng.randint(1, 9),
        "ttl": rng.randint(1, 9) * 1000,
    }
    return Terms(**{name: value for name, value in every.items() if rng.random() < 0.4})


@pytest.mark.parametrize("seed", range(4))
def test_no_chain_allows_what_its_root_does_not(seed):
    rng, seen = random.Random(seed), Counter()
    for _ in range(50):
        first = random_terms(rng)
        root = derive(AGENT, first, LIMITS, "root", 0)
        chain, may = (root,), meant(first)
        life = root.expires_at
        assert allowed(chain) == may
        for now in range(1, LIMITS.max_depth):
            terms = random_terms(rng)
            wider = (
                (terms.hosts and not {h for _, h in meant(terms)} <= {h for _, h in may})
                or not set(terms.methods or ()) <= {method for method, _ in may}
                or any(terms.budget and g.budget and terms.budget > g.budget for g in chain)
                or any((terms.requests or 0) > (g.requests or 99) for g in chain)
                or (terms.ttl or 0) > life
            )
            seen[bool(wider)] += 1
            if wider:
                with pytest.raises(Refusal, match="cannot be wider"):
                    derive(Caller("bot", grants=chain), terms, LIMITS, "child", now)
                # Even a link that was never checked adds nothing.
                planted = Grant("planted", "bot", 9e9, hosts=terms.hosts)
                assert allowed((*chain, planted)) <= may
                continue
            chain += (derive(Caller("bot", grants=chain), terms, LIMITS, "child", now),)
            may, life = may & meant(terms), terms.ttl or life
            assert allowed(chain) == may <= meant(first)
            assert chain[-1].expires_at <= chain[-2].expires_at
            assert in_force(chain, "budget") <= root.budget
    assert min(seen[True], seen[False]) > 50


def make(store, parent=AGENT, bounds=LIMITS, now=None, **terms):
    with store.transaction() as conn:
        return records.create(conn, parent, Terms(**terms), bounds, now or time.time())


def test_quotas_are_exact_against_every_ancestor_under_contention(store):
    root = make(store, requests=12)
    small, large = make(store, root, requests=3), make(store, make(store, root), requests=12)

    def spend(holder):
        try:
            with store.transaction() as conn:
                records.count_request(conn, holder.grants)
        except Refusal as refusal:
            assert refusal.reason == "grant_quota"
            return None
        return holder

    with ThreadPoolExecutor(6) as pool:
        passed = Counter(pool.map(spend, [small] * 8 + [small, large] * 12))
    assert (passed[small], passed[large]) == (3, 9)
    with store.transaction() as conn:
        used = [row["requests_used"] for row in records.listing(conn, sa.true(), time.time())]
    assert used == [12, 3, None, 9]


def test_a_stored_chain_comes_back_as_it_was_made(store):
    root = make(store, hosts=["Bücher.test"], methods="get", budget="1.5 USD", sessions="é")
    child = make(store, root, intent="  Buy\na book ", requests=10**9)
    with store.transaction() as conn:
        assert records.holder(conn, child.grants[-1].id) == child
        assert list(records.holders(conn, {}, time.time()).values()) == [root, child]
        assert records.holder(conn, "grt_\0") is None
        (row,) = records.listing(conn, records.held_by(child), time.time())
    assert (row["hosts"], row["methods"]) == (["xn--bcher-kva.test"], ["GET"])
    assert (row["budget"], row["intent"], row["sessions"]) == ("USD 1.50", "Buy a book", [])


def test_no_child_survives_a_revocation_that_races_its_birth(store):
    root, bystander = make(store), make(store)

    def act(number):
        if number == 8:
            with store.transaction() as conn:
                records.revoke(conn, records.held_by(root), "tester", time.time())
            return
        try:
            make(store, make(store, root))
        except Refusal as refusal:
            assert refusal.reason == "parent_ended"

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(act, range(16)))
    with store.transaction() as conn:
        left = records.listing(conn, records.live(time.time()), time.time())
    assert [row["id"] for row in left] == list(bystander.grant_ids)


def test_depth_number_and_life_are_bounded_by_named_settings(store):
    bounds, now = GrantLimits(max_depth=2, max_live=3, max_per_hour=4, max_names=1), time.time()
    child = make(store, make(store, bounds=bounds), bounds)
    with pytest.raises(Refusal, match=r"grants\.max_depth"):
        make(store, child, bounds)
    with pytest.raises(Refusal, match=r"grants\.max_ttl"):
        make(store, bounds=bounds, ttl="31d")
    with pytest.raises(Refusal, match=r"grants\.max_names"):
        make(store, bounds=bounds, hosts=["a.test", "b.test"])
    make(store, bounds=bounds, now=now, ttl=100)
    with pytest.raises(Refusal, match=r"grants\.max_live"):
        make(store, bounds=bounds, now=now)
    make(store, bounds=bounds, now=now + 101, ttl=1)
    with pytest.raises(Refusal, match=r"grants\.max_per_hour"):
        make(store, bounds=bounds, now=now + 103)
    make(store, bounds=bounds, now=now + 9 * 86400)
    with store.transaction() as conn:
        assert len(records.listing(conn, sa.true(), now)) > 1  # one wrong clock drops nothing
        records.prune(conn, now + 9 * 86400)
        assert len(records.listing(conn, sa.true(), now)) == 1  # the long expired are dropped
