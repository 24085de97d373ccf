"""Revealing a masked value, and what the store keeps of a request."""

import base64
import json
from dataclasses import replace

import pytest
import sqlalchemy as sa

from gateway.approvals import tickets
from gateway.approvals.masking import MASK
from gateway.approvals.model import ApprovalRequest, TicketKind
from gateway.approvals.sealing import Seal
from gateway.home import Home
from gateway.model.caller import Caller
from gateway.model.outcome import OperatorError
from gateway.policy.schema.approvals import Approvals
from gateway.store.tables.approvals import approval_views
from gateway.store.tables.core import audit

ASK = ApprovalRequest(
    TicketKind.REQUEST, Caller("default"), (), "send a POST", "POST", "https://a.test/"
)
LIMITS = Approvals()


def reveal(gateway, ticket, number):
    return gateway.operator.post(f"/api/approvals/{ticket}/reveal", json={"number": number})


def test_an_operator_reveals_one_value_while_its_ticket_waits(asking, origin):
    order = {"password": "hunter2-whole", "note": "my password is hunter2-prose"}
    ticket = asking.client().post(origin.url(), json=order).json()["approval_id"]
    shown = asking.cli("approvals", "show", ticket).stdout
    assert f"password: {MASK}[1]\n" in shown and f"reveal {ticket} NUMBER" in shown
    assert order["note"] in shown and order["password"] not in shown

    assert asking.cli("approvals", "reveal", ticket, "1").stdout == "  password: hunter2-whole\n"
    assert reveal(asking, ticket, 1).json() == {"name": "password", "value": "hunter2-whole"}
    for number in (0, 2):
        assert "no masked value" in reveal(asking, ticket, number).json()["detail"]

    agent = {"Authorization": f"Bearer {asking.token()}"}
    path = f"/approvals/{ticket}/reveal"
    assert asking.operator.post(f"/api{path}", json={"number": 1}, headers=agent).status_code == 401
    assert asking.api().post(f"/v1{path}", json={"number": 1}).is_client_error
    assert "hunter2" not in asking.api().get(f"/v1/approvals/{ticket}").text + asking.output
    assert not any(b"hunter2" in path.read_bytes() for path in asking.home.state.glob("*.db*"))

    asking.operator.post(f"/api/approvals/{ticket}/approve").raise_for_status()
    assert reveal(asking, ticket, 1).status_code == 409
    with asking.transaction() as conn:
        query = sa.select(audit.c.data).where(audit.c.event == "approval.revealed")
        looks = [look for look in map(json.loads, conn.scalars(query)) if look["id"] == ticket]
    assert [look["name"] for look in looks] == ["password"] * 2
    assert looks[1]["by"] == "operator API"


def test_the_gateways_own_secrets_are_never_revealed(make_gateway, origin, tmp_path):
    (tmp_path / "key").write_text(planted := "Planted+Key7Nd3Kx9Pv5")
    held = {"hosts": "api.test", "header": "X-Key", "file": str(tmp_path / "key")}
    gateway = make_gateway({"defaults": {"access": "ask"}, "secrets": [held]})
    grant = gateway.cli("grants", "create", "--allow", origin.host).stdout.strip()
    secrets = [planted, gateway.token(), gateway.home.operator_secret(), grant]
    secrets += ["Basic " + base64.b64encode(f"a:{each}".encode()).decode() for each in secrets[1:]]
    order = {"passwords": secrets, "note": " and ".join(secrets)}
    ticket = gateway.client().post(origin.url(), json=order).json()["approval_id"]
    seen = [reveal(gateway, ticket, number).json()["value"] for number in range(1, 8)]
    seen.append(gateway.operator.get(f"/api/approvals/{ticket}").text)
    assert all("*" * 20 in text for text in seen)
    assert not any(secret[-16:] in text for secret in secrets for text in seen)


def sealed_ticket(conn, home):
    masks = [{"name": "pin", "value": "4321"}]
    view = Seal(home).close({"size": 8}, masks)
    return tickets.obtain(conn, replace(ASK, view=view), LIMITS, 0)


@pytest.mark.parametrize(
    "end",
    [
        lambda conn, ticket: tickets.decide(conn, ticket, True, "p", None, LIMITS, 1),
        lambda conn, ticket: tickets.decide(conn, ticket, False, "p", None, LIMITS, 1),
        lambda conn, ticket: tickets.withdraw(conn, ticket, "over", 1),
        lambda conn, ticket: tickets.sweep(conn, LIMITS, LIMITS.expires),
    ],
    ids=["approved", "denied", "withdrawn", "expired"],
)
def test_masked_values_are_erased_when_the_wait_ends(store, tmp_path, end):
    home = Home(tmp_path / "sealing").prepare()
    with store.transaction() as conn:
        ticket = sealed_ticket(conn, home).id
        assert Seal(home).reveal(conn, ticket, 1, "p", 1)["value"] == "4321"
        end(conn, ticket)
        assert set(conn.scalars(sa.select(approval_views.c.id))) <= {ticket}


def test_a_view_under_another_key_says_so_and_an_unsealed_one_opens(store, tmp_path):
    one, other = (Home(tmp_path / name).prepare() for name in ("one", "other"))
    with store.transaction() as conn:
        ticket = sealed_ticket(conn, one)
        assert "has been replaced" in Seal(other).view(conn, ticket)["warnings"][0]
        with pytest.raises(OperatorError, match="has been replaced"):
            Seal(other).reveal(conn, ticket.id, 1, "p", 1)
        old = tickets.obtain(conn, replace(ASK, key=(1,), view={"text": "a"}), LIMITS, 0)
        assert Seal(one).view(conn, old) == {"text": "a"}
