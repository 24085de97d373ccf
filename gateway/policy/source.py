"""The policy in force, kept in step with its files.

The folder is polled: a few `stat` calls see link swaps, mounts and network disks, where change
events go missing. A change is read only once the files have been still for a moment, since
half a policy is often a valid one that allows more.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence

from gateway.home import Home
from gateway.model.outcome import OperatorError
from gateway.policy.faults import PolicyError
from gateway.policy.files import Stamp, StillWriting, policy_paths, read_files, stamp
from gateway.policy.load import Check, build_policy, checked, digest_of, load_policy
from gateway.policy.policy import Policy
from gateway.policy.schema import Settings

__all__ = ["Check", "PolicySource"]
log = logging.getLogger(__name__)
POLL = 0.25
STILL = 0.5
RETRY = 5.0  # a fault may lie outside the folder, as a missing CA file does


class PolicySource:
    """The policy in force, and those who hear of each reload."""

    current: Policy
    settings: Settings  # of `current`
    error: str | None  # why the files on disk are not the policy in force
    faults: Sequence[str] = ()  # the same, one by one
    listeners: list[Callable[[], None]]  # called on the loop after each reload, good or bad

    def __init__(self, home: Home, checks: Sequence[Check] = ()) -> None:
        """Loads the policy, or raises an OperatorError that lists every fault."""
        self._home, self._checks = home, checks
        self._stamp: Stamp = stamp(home.policies)
        self._lock = asyncio.Lock()
        self._retry_at = 0.0
        self.current = load_policy(home, checks)
        self.settings = self.current.settings
        self.error = None
        self.listeners = []

    async def refresh(self) -> None:
        """Reload now if the files differ from those in force."""
        await self._reload(retry=True)

    async def watch(self) -> None:
        """Reload on every change, until cancelled."""
        while True:
            await asyncio.sleep(POLL)
            await self._reload(retry=asyncio.get_running_loop().time() >= self._retry_at)

    async def _reload(self, retry: bool) -> None:
        async with self._lock:
            seen = await asyncio.to_thread(stamp, self._home.policies)
            if seen != self._stamp:
                await asyncio.sleep(STILL)
            elif not (self.error and retry):
                return
            policy, error, faults, pause = self.current, None, [], RETRY
            try:
                policy = await asyncio.to_thread(self._load)
            except OperatorError as fault:
                error, pause = str(fault), 0 if isinstance(fault, StillWriting) else RETRY
                faults = list(map(str, fault.faults)) if isinstance(fault, PolicyError) else []
            except Exception:
                log.exception("The policy could not be read")
                error = "The policy could not be read; the gateway's output says why."
            if await asyncio.to_thread(stamp, self._home.policies) != seen:
                return  # it changed again meanwhile, and the next round reads it
            self._stamp, self._retry_at = seen, asyncio.get_running_loop().time() + pause
            self.faults = (faults or [error]) if error else ()
            if policy is not self.current or error != self.error:
                self._apply(policy, error)

    def _load(self) -> Policy:
        files = read_files(policy_paths(self._home.policies), whole=True)
        if digest_of(files) == self.current.digest:
            return self.current
        return checked(build_policy(files), self._home, self._checks)

    def _apply(self, policy: Policy, error: str | None) -> None:
        self.current, self.settings, self.error = policy, policy.settings, error
        if error:
            log.error("The previous policy stays in force. %s", error)
        else:
            log.info("Policy reloaded (%s)", policy.digest)
        for listener in self.listeners:
            try:
                listener()
            except Exception:
                log.exception("A part failed to take up the new policy")
