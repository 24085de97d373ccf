"""Only a real end deletes what a grant owns: not a pause, and not a jump of the clock."""

import asyncio
import os
import signal
import subprocess
import time
from contextlib import closing

import pytest

from gateway.app import lifecycle
from gateway.app.wiring import Parts
from gateway.auth import agents, leases
from gateway.auth.grants import records
from gateway.auth.grants.terms import Terms
from gateway.browser import records as sessions
from gateway.model.caller import Caller
from gateway.model.outcome import Refusal
from gateway.policy.schema.grants import GrantLimits
from gateway.policy.source import PolicySource
from gateway.store import aging
from gateway.store.changes import bump
from gateway.store.opening import open_store
from gateway.util.clock import Clock
from tests.browser.sessions import NO_SPARE, folder_of, open_session
from tests.harness import wait_for
from tests.harness.gateway import DOORSTEP


def test_a_paused_run_keeps_its_session_and_a_killed_one_loses_it(make_gateway, origin):
    gateway = make_gateway(NO_SPARE)
    script = f"echo $DOORSTEP_TOKEN; read _; curl -sS {origin.page('/', 'hello')}; echo; read _"
    command = [*DOORSTEP, "run", "--allow", origin.host, "--", "sh", "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=gateway.env, start_new_session=True, **pipes) as run:
        try:
            api = gateway.api(token=run.stdout.readline().strip())
            session = open_session(api, "work")
            api.put("/v1/sessions/work/files/notes", content=b"kept").raise_for_status()
            os.killpg(run.pid, signal.SIGSTOP)
            with gateway.transaction() as conn:  # in place of two days' sleep
                (token,) = agents.live_tokens(conn)
                agents.renew(conn, token["id"], -2 * 86400)
                agents.mint(conn, "default", "another command")
            assert api.get("/v1/sessions/work/files/notes").content == b"kept"
            assert api.post("/v1/grants", json={}).status_code == 200
            with gateway.transaction() as conn:
                agents.renew(conn, token["id"], -1)
            wait_for(lambda: api.get("/v1/grants").json()["own"], "the gateway to renew it")
            os.killpg(run.pid, signal.SIGCONT)
            run.stdin.write("\n")
            assert run.stdout.readline() == "hello\n"
            assert api.get("/v1/sessions/work").json()["state"] == "running"
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    wait_for(lambda: not folder_of(gateway, session).exists(), "the session to be deleted")
    assert api.get("/v1/grants").json()["reason"] == "grant_revoked"
    wait_for(lambda: not leases.token_ids(gateway.home), "the lease to be removed")


@pytest.fixture
async def services(make_gateway):
    home = make_gateway(start=False).home
    with closing(open_store(home, None)) as store:
        g = Parts(home, PolicySource(home), store, clock=Clock(lambda: time.time()))
        await lifecycle.follow_changes(g)
        yield g
        await g.tasks.cancel_all()


async def test_a_clock_jump_refuses_at_once_but_deletes_only_if_it_lasts(services, monkeypatch):
    ending = services.grants.expiry
    minted = await services.store.write(agents.mint, "default", "test", 3600)
    parent, limits = Caller("default", minted.id), services.policy.settings.grants
    holder = await services.store.write(records.create, parent, Terms(), limits, time.time())
    grants = sessions.dump_grants(holder)
    owned = sessions.SessionRecord("ses_1", "work", "default", holder.principal, grants, 0, 0)
    await services.store.write(sessions.create, owned, 9, [])
    await services.changes.sync()

    async def sessions_left():
        await services.store.write(bump, records.TOPIC)
        await services.changes.sync()  # which tells each watcher of a grant that has ended
        await asyncio.gather(*services.tasks._running)
        return len(await services.store.read(sessions.every))

    true, step = time.time, 365 * 86400
    monkeypatch.setattr(time, "time", lambda: true() + step)
    with pytest.raises(Refusal, match="expired"):
        services.callers.verify(holder)
    await ending.tend()
    assert await sessions_left() == 1
    step = 0
    services.callers.verify(holder)

    step = 365 * 86400
    monkeypatch.setattr(aging, "_SETTLING", 0)  # in place of an hour's wait
    assert await sessions_left() == 0


def test_a_revocation_during_a_clock_jump_holds_afterwards(store, monkeypatch):
    true = time.time
    with store.transaction() as conn:
        made = records.create(conn, Caller("default"), Terms(), GrantLimits(), true())
        monkeypatch.setattr(time, "time", lambda: true() + 86400)
        records.revoke(conn, records.within(made.grants[0].id), "tester", time.time())
        assert records.holders(conn, {}, true()) == {}
