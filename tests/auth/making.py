"""Making grants as the operator and as an agent."""

import time

from gateway.auth.grants import records
from gateway.auth.grants.terms import OperatorTerms
from gateway.auth.grants.tokens import GrantKey
from gateway.model.caller import Caller
from gateway.policy.schema.grants import GrantLimits


def by_operator(gateway, *, ago=0, agent="default", **terms):
    with gateway.transaction() as conn:
        asked, now = OperatorTerms(**terms), time.time() - ago
        grant = records.create(conn, Caller(agent), asked, GrantLimits(), now, "tester").grants[-1]
    return {"id": grant.id, "token": GrantKey(gateway.home).sign(grant)}


def api(gateway, grant):
    return gateway.api(token=grant and grant["token"])


def proxy(gateway, grant, **options):
    return gateway.client(token=grant["token"], **options)


def delegate(gateway, parent=None, **terms):
    """With no `parent`, the default agent's own token makes it."""
    response = api(gateway, parent).post("/v1/grants", json=terms)
    assert response.status_code == 200, response.text
    return response.json()


def revoke(gateway, grant):
    with gateway.transaction() as conn:
        return records.revoke(conn, records.within(grant["id"]), "tester", time.time())


def reason(response):
    return response.headers.get("Doorstep-Reason", "ok")
