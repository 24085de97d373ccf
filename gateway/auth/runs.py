"""The commands under `doorstep run`: which loopback ports and connections are theirs.

Only the kernel's word counts. `run` adopts its orphans, so its descendants are its command's.
"""

import asyncio
from functools import lru_cache, partial
from ipaddress import ip_address

from gateway.auth import leases
from gateway.home import Home
from gateway.model.call import Loopback
from gateway.model.caller import Caller
from gateway.model.target import Target, is_address
from gateway.policy.schema.network import Address
from gateway.util import processes
from gateway.util.processes import Endpoint

_LOCALHOST = (ip_address("127.0.0.1"), ip_address("::1"))
# Servers print the last two as their address.
_NAMES = {"localhost": _LOCALHOST, "::1": _LOCALHOST[1:], "0.0.0.0": _LOCALHOST, "::": _LOCALHOST}


def loopback_addresses(host: str) -> tuple[Address, ...]:
    """By the host's spelling alone: a site must not reach these ports by what its DNS says."""
    if host.startswith("127.") and is_address(host):
        return (ip_address(host),)
    return _LOCALHOST if host.endswith(".localhost") else _NAMES.get(host, ())


class Runs:
    """What the gateway knows of the commands that run beside it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.gateway_ports: set[int] = set()
        # A run is described before its command has the token, and never changes.
        self._described = lru_cache(1024)(partial(leases.described, home))
        # A listener never changes hands, and finding whose it is reads every process.
        self._own_sockets = lru_cache(1024)(lambda _token_id: set[int]())

    async def owner(self, source: Endpoint, destination: Endpoint) -> tuple[str, leases.Run] | None:
        """The run that made a connection, and its token's id. Of nested runs, the innermost."""
        return await asyncio.to_thread(self._owner, source, destination)

    def _owner(self, source: Endpoint, destination: Endpoint) -> tuple[str, leases.Run] | None:
        held = (each for each in leases.token_ids(self._home) if leases.is_held(self._home, each))
        # Not from the cache: these runs may not be described yet.
        runs = {each: run for each in held if (run := leases.described(self._home, each))}
        if not runs or not (inode := processes.connected(source, destination)):
            return None
        children = processes.children()
        families = {each: processes.family(run.pid, children) for each, run in runs.items()}
        for token_id in sorted(families, key=lambda each: len(families[each])):
            if processes.holds(families[token_id], inode):
                return token_id, runs[token_id]
        return None

    async def loopback(self, caller: Caller, target: Target) -> Loopback | None:
        """The loopback service at `target`, if the caller's run may reach it."""
        addresses, port = loopback_addresses(target.host), target.port
        if not (addresses and caller.token_id) or port in self.gateway_ports:
            return None
        if not (run := self._described(caller.token_id)):
            return None
        known = self._own_sockets(caller.token_id)
        if own := await asyncio.to_thread(_listened_on, run, known, addresses, port):
            # A narrower grant, or a page in a session, has only what its rules allow.
            whole = not caller.session and caller.grant_ids == run.grant_ids
            return Loopback(own, judged=not whole)
        named = tuple(each for each in addresses if each in _LOCALHOST)
        return Loopback(named, judged=True) if named and port in run.local_ports else None


def _listened_on(
    run: leases.Run, known: set[int], addresses: tuple[Address, ...], port: int
) -> tuple[Address, ...]:
    """Those at which every socket that could take the connection is the run's."""
    listeners = processes.listeners(port)
    if unknown := {inode for _, inode in listeners} - known:
        family = processes.family(run.pid, processes.children())
        known.update(inode for inode in unknown if processes.holds(family, inode))

    def is_own(address: Address) -> bool:
        takers = {
            inode
            for bound, inode in listeners
            if bound == address or (bound.is_unspecified and bound.version >= address.version)
        }
        return bool(takers) and takers <= known

    return tuple(filter(is_own, addresses))
