"""The audit chain: what `verify` finds, and the policy's trail in it."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from gateway.store import audit
from gateway.store.tables.core import audit as table

SWAP = [
    "UPDATE audit SET seq = 0 WHERE seq = 3",
    "UPDATE audit SET seq = 3 WHERE seq = 4",
    "UPDATE audit SET seq = 4 WHERE seq = 0",
]
EDITS = ["data = '{}'", "data = 'x'", "event = 'x'", "grants = ''", "at = at + 0.001", "hash = ''"]


def fill(store):
    def append(number):
        with store.transaction() as conn:
            audit.append(conn, "test.event", {"n": number, "text": "é\0"}, ["g"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(6)))
    with store.transaction() as conn:
        return audit.verify(conn)


def after(store, statements, kept=None):
    with store.transaction() as conn, conn.begin_nested() as attempt:
        for statement in statements:
            conn.execute(sa.text(statement))
        found = audit.verify(conn, kept)
        audit.search(conn, 10)  # damage must not stop a listing
        attempt.rollback()
        return found.fault


def test_an_edited_removed_or_reordered_record_is_found(store):
    sound = fill(store)
    assert (sound.records, sound.fault) == (6, None)
    for edit in EDITS:
        for seq in (1, 3, 6):
            fault = after(store, [f"UPDATE audit SET {edit} WHERE seq = {seq}"])
            assert fault.startswith(f"Record {seq} does not match")
    assert after(store, SWAP).startswith("Record 3 does not match")
    assert after(store, ["DELETE FROM audit WHERE seq = 1"]).startswith("Record 1 is missing")
    closed_up = ["DELETE FROM audit WHERE seq = 5", "UPDATE audit SET seq = 5 WHERE seq = 6"]
    assert after(store, closed_up).startswith("Record 5 does not match")


def test_only_a_kept_head_finds_a_cut_or_rewritten_chain(store):
    head = fill(store).head
    assert fill(store).records == 12
    assert after(store, [], head) is None
    cut = ["DELETE FROM audit WHERE seq > 5"]
    assert after(store, cut) is None
    assert "hash that you kept" in after(store, cut, head)
    with store.transaction() as conn:
        conn.execute(table.delete())
    assert fill(store).fault is None
    assert "hash that you kept" in after(store, [], head)


def test_policy_changes_are_recorded_even_if_made_while_down(make_gateway):
    gateway = make_gateway()
    gateway.write_policy("mode: report")
    gateway.write_policy("mode: no such")  # never in force
    gateway.write_policy("mode: report")
    gateway.stop()
    gateway.write_policy("mode: enforce")
    gateway.start().stop()
    gateway.start()
    rows = json.loads(gateway.cli("audit", "list", "--event", "policy", "--json").stdout)
    changes = [row["data"] for row in rows]
    assert [each["seen"] for each in changes] == ["start", "reload", "start"]
    assert [each["previous"] for each in changes] == [None, *(c["digest"] for c in changes[:2])]
    assert changes[1]["files"]["50-test.yaml"] == hashlib.sha256(b"mode: report").hexdigest()

    said = gateway.cli("audit", "verify").stdout
    assert f"Head: {rows[-1]['hash']}" in said and "would still pass" in said
    with gateway.transaction() as conn:
        conn.execute(table.delete().where(table.c.seq == rows[-1]["seq"]))
    failed = gateway.cli("audit", "verify", "--head", rows[-1]["hash"], check=False)
    assert failed.returncode == 1 and "newest records were removed" in failed.stderr
