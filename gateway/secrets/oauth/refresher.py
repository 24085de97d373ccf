"""Giving requests an access token, with one renewal for all that wait."""

import asyncio
import logging
import math
import pickle
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from gateway.home import Home
from gateway.model.call import Call
from gateway.model.outcome import Outcome, Refusal
from gateway.policy.schema.secrets import OAuth
from gateway.policy.source import PolicySource
from gateway.secrets.oauth.renewal import Renewal
from gateway.secrets.oauth.tokens import Tokens
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import Tasks

log = logging.getLogger(__name__)
_PAUSE = 5  # after a failure, before the server is asked again
_REJECT_EVERY = 30  # an agent can provoke a 401 at will


@dataclass(eq=False)
class _State:
    work: asyncio.Task[Tokens | str] | None = None
    job: Renewal | None = None
    retry_at: float = 0
    rejected: str | None = None  # an access token that a site answered with 401
    rejected_at: float = -math.inf


class TokenRefresher:
    """Renews each OAuth token when it is due or has been turned down."""

    def __init__(
        self, home: Home, policy: PolicySource, clock: Clock, tasks: Tasks, metrics: Metrics
    ) -> None:
        self._home, self._policy, self._clock, self._tasks = home, policy, clock, tasks
        self._states: dict[str, _State] = defaultdict(_State)
        self._threads = ThreadPoolExecutor(16, "oauth")
        self._renewals = metrics.counter(
            "oauth_renewals_total",
            "Renewals of OAuth tokens: renewed, failed, or ended in need of a sign-in.",
            "name",
            "result",
        )

    async def token(self, call: Call, oauth: OAuth, secret: str | None, held: Tokens) -> str:
        state, now = self._states[oauth.name], self._clock.now()
        renewable = bool(held.refresh) or oauth.grant == "client_credentials"
        if renewable and (not held.fresh(now) or held.access == state.rejected):
            settings = self._policy.settings
            job = Renewal(self._home, oauth, secret, settings.network, settings.limits, held)
            result = await asyncio.shield(self._share(state, job))
            if isinstance(result, Tokens):
                held = result
            elif not held.valid(self._clock.now()):
                raise _failed(call, oauth, result)
        if not (held.access and held.valid(now)):
            raise _sign_in(call, oauth, "its token expired" if held.access else held.ended)
        return held.access

    def reject(self, oauth: OAuth, token: str) -> None:
        """A token can be revoked before its time. After a 401 the next request gets a new one."""
        state, now = self._states[oauth.name], self._clock.steady()
        if now >= state.rejected_at + _REJECT_EVERY:
            state.rejected, state.rejected_at = token, now

    def _share(self, state: _State, job: Renewal) -> asyncio.Task[Tokens | str]:
        """The renewal under way, or the one that just failed, or a new one."""
        if (
            state.work is None
            or job != state.job
            or (state.work.done() and self._clock.steady() >= state.retry_at)
        ):
            state.job, state.work = job, self._tasks.spawn(self._renew(state, job))
        return state.work

    async def _renew(self, state: _State, job: Renewal) -> Tokens | str:
        own = job.oauth.grant == "client_credentials"  # a lost answer costs nothing
        run = Renewal.run if own else _in_a_process
        result = await asyncio.get_running_loop().run_in_executor(self._threads, run, job)
        if isinstance(result, Tokens) and not result.access and (own or result.refresh):
            result = "The authorization server gave no usable access token."
        if isinstance(result, str):
            word, state.retry_at = "failed", self._clock.steady() + _PAUSE
            log.warning("The OAuth token %s was not renewed. %s", job.oauth.name, result)
        elif result.access:
            word, state.rejected, state.retry_at = "renewed", None, 0
        else:
            word = "ended"
            log.warning("Sign in again with `doorstep secrets login %s`.", job.oauth.name)
        self._renewals.labels(job.oauth.name, word).inc()
        return result

    async def finish(self) -> None:
        """A container's processes end with the gateway, so it waits for a refresh."""
        if work := [state.work for state in self._states.values() if state.work]:
            await asyncio.wait(work)


def _in_a_process(job: Renewal) -> Tokens | str:
    # -P: a folder named `gateway` in the current one must not be imported in our place.
    command = [sys.executable, "-P", "-m", Renewal.__module__]
    done = subprocess.run(
        command, input=pickle.dumps(job), stdout=subprocess.PIPE, start_new_session=True
    )
    if done.returncode:
        return f"The process that renews it ended with status {done.returncode}."
    result: Tokens | str = pickle.loads(done.stdout)
    return result


def _failed(call: Call, oauth: OAuth, cause: str) -> Refusal:
    detail = f"No OAuth token ({oauth.name}) could be got for {call.target.host}. {cause}"
    return Refusal(Outcome.ERROR, "oauth_failed", detail, retry_after=_PAUSE)


def _sign_in(call: Call, oauth: OAuth, why: str) -> Refusal:
    return Refusal(
        Outcome.LOGIN,
        "oauth_sign_in",
        f"{call.target.host} needs the sign-in {oauth.name}, and {why}.",
        f"Run `doorstep secrets login {oauth.name}`.",
        note="A person must sign in at the gateway. Tell your user to do as `mend` says, and "
        "repeat the request afterwards. Do not ask for a password or a token.",
    )
