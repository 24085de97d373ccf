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
from typing import TYPE_CHECKING

from gateway.model.exchange import Exchange
from gateway.model.outcome import Outcome, Refusal
from gateway.policy.schema.secrets import OAuth
from gateway.secrets.oauth import renewal
from gateway.secrets.oauth.tokens import Tokens

if TYPE_CHECKING:  # commands import this package, and need no database
    from gateway.runtime import Runtime

log = logging.getLogger(__name__)
_PAUSE = 5  # after a failure, before the server is asked again
_REJECT_EVERY = 30  # an agent can provoke a 401 at will
_MOST_IN_FLIGHT = 10_000


@dataclass(eq=False)
class _State:
    work: asyncio.Task[Tokens | str] | None = None
    job: renewal.Renewal | None = None
    retry_at: float = 0
    rejected: str | None = None  # an access token that a site answered with 401
    rejected_at: float = -math.inf


class TokenRefresher:
    def __init__(self, rt: "Runtime") -> None:
        self._rt = rt
        self._states: dict[str, _State] = defaultdict(_State)
        self._sent: dict[str, tuple[_State, str]] = {}  # by request
        self._threads = ThreadPoolExecutor(16, "oauth")
        self._renewals = rt.metrics.counter(
            "oauth_renewals_total",
            "Renewals of OAuth tokens: renewed, failed, or ended in need of a sign-in.",
            "name",
            "result",
        )
        rt.on_stop.append(self._finish)

    async def token(self, ex: Exchange, oauth: OAuth, secret: str | None, held: Tokens) -> str:
        state, now = self._states[oauth.name], self._rt.clock.now()
        renewable = bool(held.refresh) or oauth.grant == "client_credentials"
        if renewable and (not held.fresh(now) or held.access == state.rejected):
            settings = self._rt.settings
            job = renewal.Renewal(
                self._rt.home, oauth, secret, settings.network, settings.limits, held
            )
            result = await asyncio.shield(self._share(state, job))
            if isinstance(result, Tokens):
                held = result
            elif not held.valid(self._rt.clock.now()):
                raise _failed(ex, oauth, result)
        if not (held.access and held.valid(now)):
            raise _sign_in(ex, oauth, "its token expired" if held.access else held.ended)
        self._sent[ex.id] = (state, held.access)
        if len(self._sent) > _MOST_IN_FLIGHT:  # requests that got no reply
            del self._sent[next(iter(self._sent))]
        return held.access

    def answered(self, ex: Exchange, status: int) -> None:
        """A token can be revoked before its time. The next request then gets a new one."""
        if (sent := self._sent.pop(ex.id, None)) and status == 401:
            state, now = sent[0], self._rt.clock.steady()
            if now >= state.rejected_at + _REJECT_EVERY:
                state.rejected, state.rejected_at = sent[1], now

    def _share(self, state: _State, job: renewal.Renewal) -> asyncio.Task[Tokens | str]:
        """The renewal under way, or the one that just failed, or a new one."""
        if (
            state.work is None
            or job != state.job
            or (state.work.done() and self._rt.clock.steady() >= state.retry_at)
        ):
            state.job, state.work = job, self._rt.tasks.spawn(self._renew(state, job))
        return state.work

    async def _renew(self, state: _State, job: renewal.Renewal) -> Tokens | str:
        own = job.oauth.grant == "client_credentials"  # a lost answer costs nothing
        run = renewal.Renewal.run if own else _in_a_process
        result = await asyncio.get_running_loop().run_in_executor(self._threads, run, job)
        if isinstance(result, Tokens) and not result.access and (own or result.refresh):
            result = "The authorization server gave no usable access token."
        if isinstance(result, str):
            word, state.retry_at = "failed", self._rt.clock.steady() + _PAUSE
            log.warning("The OAuth token %s was not renewed. %s", job.oauth.name, result)
        elif result.access:
            word, state.rejected, state.retry_at = "renewed", None, 0
        else:
            word = "ended"
            log.warning("Sign in again with `doorstep secrets login %s`.", job.oauth.name)
        self._renewals.labels(job.oauth.name, word).inc()
        return result

    async def _finish(self) -> None:
        """A container's processes end with the gateway, so it waits for a refresh."""
        if work := [state.work for state in self._states.values() if state.work]:
            await asyncio.wait(work)


def _in_a_process(job: renewal.Renewal) -> Tokens | str:
    # -P: a folder named `gateway` in the current one must not be imported in our place.
    command = [sys.executable, "-P", "-m", renewal.__name__]
    done = subprocess.run(
        command, input=pickle.dumps(job), stdout=subprocess.PIPE, start_new_session=True
    )
    if done.returncode:
        return f"The process that renews it ended with status {done.returncode}."
    result: Tokens | str = pickle.loads(done.stdout)
    return result


def _failed(ex: Exchange, oauth: OAuth, cause: str) -> Refusal:
    detail = f"No OAuth token ({oauth.name}) could be got for {ex.target.host}. {cause}"
    return Refusal(Outcome.ERROR, "oauth_failed", detail, retry_after=_PAUSE)


def _sign_in(ex: Exchange, oauth: OAuth, why: str) -> Refusal:
    return Refusal(
        Outcome.LOGIN,
        "oauth_sign_in",
        f"{ex.target.host} needs the sign-in {oauth.name}, and {why}.",
        f"Run `doorstep secrets login {oauth.name}`.",
        note="A person must sign in at the gateway. Tell your user to do as `mend` says, and "
        "repeat the request afterwards. Do not ask for a password or a token.",
    )
