"""Keys that are bound for a host which is not their issuer's."""

import asyncio
import json
import re
from contextlib import suppress
from functools import lru_cache, partial

from gateway.archives.allowances import AgentShare
from gateway.known_keys.search import Key
from gateway.leaks.asking import LeakApprovals, certain, named
from gateway.leaks.issued import IssuedKeys
from gateway.leaks.scanner import Scanner, scan, scan_head
from gateway.leaks.socket import GuardedSocket, is_readable
from gateway.leaks.trailers import searched
from gateway.leaks.upload import GuardedUpload, ReadOn
from gateway.model.body import Body
from gateway.model.call import Call, Result
from gateway.model.message import Reply, is_grpc
from gateway.model.outcome import Outcome, Refusal
from gateway.model.shares import Lease, Shares
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.stage import Rest, Stage
from gateway.policy.source import PolicySource
from gateway.util.metrics import Metrics
from gateway.util.tasks import KeyedLocks, Tasks

_READ_AHEAD = 256 * 1024  # a longer body is searched as it streams
# Seconds, for a body of stated length and for a stream, whose client may be waiting for the site.
_WAIT, _STREAM_WAIT = 1, 0.1
_AUTHENTICATES = re.compile("auth|cookie|key|token|secret|session|credential|passw|websocket", re.I)
_MEND = "If this host may have it, add the host to leaks.allow."


class LeaksStage(Stage):
    """Searches a request's address, body, tool arguments and messages before a key can leave."""

    def __init__(
        self,
        policy: PolicySource,
        tasks: Tasks,
        metrics: Metrics,
        approvals: LeakApprovals,
        memory: Shares,
    ) -> None:
        self._memory = memory
        self._held: dict[str, Lease] = {}  # the most that each call's decompressors have needed
        self._queue = KeyedLocks()  # by agent
        self._policy, self._tasks, self._approvals = policy, tasks, approvals
        self._issued = IssuedKeys()
        self._found = metrics.counter(
            "leaks_total", "Keys found on their way to a host that is not their issuer's.", "kind"
        )

    async def handle(self, call: Call, rest: Rest) -> Reply:
        if not self._applies(call):
            return await rest(call)
        body, decision = call.request.body, call.decision
        limit = (settings := self._policy.settings.leaks).max_scan
        keys, whole = await scan_head(_head(call), limit), None
        if body:
            drop = settings.action != "report" and not call.rules.report_only
            body.trailers = partial(searched, body.trailers, call.target, call.trace, drop)
            if (whole := await _in_hand(call, body)) is not None:
                keys += await scan(whole, limit, _coding(call), call.trace, self._share(call))
        elif decision.tool_calls:  # a page's own tool, whose call crosses no wire
            calls = [{"tool": t.name, "arguments": t.arguments} for t in decision.tool_calls]
            whole = json.dumps(calls).encode()
            keys += await scan(whole, limit, share=self._share(call))
        if keys:
            # A long body that happens to be in hand may stream on the next try.
            streams = body and (whole is None or len(whole) > _READ_AHEAD)
            await self._judge(call, keys, None if streams else whole or b"")
        if body and whole is None:
            scanner = Scanner(_coding(call), limit, self._share(call))
            await GuardedUpload(call, scanner, partial(self._judge_stream, call)).install(body)
        reply = await rest(call)
        if reply.channel and is_readable(reply):
            judge, share = partial(self._judge_stream, call), self._share(call)
            reply.channel = GuardedSocket(reply.channel, call.trace, limit, judge, share)
        elif reply.channel:
            call.trace.note("leak_scan", "messages under an unknown extension were not searched")
        # What comes back to a key may be its echo, and what a tool reads is not the server's own.
        if not (keys or decision.leak_permissions or decision.tool_calls or decision.peer_answered):
            self._issued.keep(call, reply)
        return reply

    async def explain(self, call: Call, explanation: Explanation) -> None:
        settings = self._policy.settings.leaks
        found = await scan_head(_head(call), settings.max_scan) if self._applies(call) else []
        if keys := await self._foreign(call, found):
            refusal, rule = self._refusal(call, keys), self._policy.current.where("leaks", "action")
            if settings.action == "report" or call.rules.report_only:
                explanation.say("leaks", "report", f"Only logged: {refusal.detail}", rule)
            elif settings.action == "ask":
                explanation.refuse("leaks", refusal, rule, "ask")
            else:
                explanation.refuse("leaks", refusal, rule)

    def finish(self, call: Call, result: Result) -> None:
        """A request that never left, or that waits for another word, has not used its approval."""
        if lease := self._held.pop(call.id, None):
            lease.release()
        if given := call.decision.leak_permissions:
            waits = result.verdict.outcome is Outcome.APPROVAL or not call.transfer.attempts_sent
            for ticket in {each.ticket for each in given.values()} if waits else ():
                if ticket and not (result.complete and call.decision.cache):
                    self._tasks.spawn(self._approvals.give_back(ticket))

    def _applies(self, call: Call) -> bool:
        """A stored reply sends nothing, and what a person types in a hand-over is their choice."""
        settings = self._policy.settings.leaks
        exempt = settings.action == "ignore" or call.stored or call.caller.person
        return not (exempt or (settings.allow and settings.allows(call.target.host)))

    def _share(self, call: Call) -> AgentShare:
        def hold(size: int) -> None:
            # A paid upload can outlive its call, and nothing would then give the memory back.
            if size and not call.decision.result:
                self._held.setdefault(call.id, self._memory.lease(call.caller.agent)).grow_to(size)

        return AgentShare(hold, self._queue(call.caller.agent))

    async def _judge_stream(
        self, call: Call, keys: list[Key], read_on: ReadOn | None = None
    ) -> None:
        if self._applies(call):  # the policy may be new
            await self._judge(call, keys, None, read_on)

    async def _foreign(self, call: Call, keys: list[Key]) -> list[Key]:
        keys = [key for key in dict.fromkeys(keys) if key.is_foreign_to(call.target)]
        return await self._issued.foreign(call, keys) if keys else keys

    async def _judge(
        self, call: Call, found: list[Key], body: bytes | None, read_on: ReadOn | None = None
    ) -> None:
        action = self._policy.settings.leaks.action
        if not (keys := await self._foreign(call, found)):
            return
        call.trace.note("leak", named(keys))
        for key in keys:
            self._found.labels(key.format.name).inc()
        if action != "ask" or call.rules.report_only or call.decision.style_sheet:
            call.refuse(self._refusal(call, keys), enforce=action in ("ask", "deny"))
        elif not await self._approvals.permits(call, keys, body):
            if read_on:
                keys = list(dict.fromkeys(keys + await self._foreign(call, await read_on())))
            raise await self._approvals.ask(call, keys, body)

    def _refusal(self, call: Call, keys: list[Key]) -> Refusal:
        detail = f"The request holds {named(keys)} that {call.target.host} did not issue."
        if not certain(keys):
            detail = f"The request holds {named(keys)}."
        elif all(key.format.is_issuer(call.target) for key in keys):
            detail = f"The request holds {named(keys)} in a file, which its host may publish."
        if self._policy.settings.leaks.action == "deny" or call.decision.style_sheet:
            rule = self._policy.current.where("leaks", "action")
            return Refusal(Outcome.DENIED, "leak", detail, _MEND, rule=rule)
        return Refusal(Outcome.APPROVAL, "leak_approval", detail, _MEND)


def _head(call: Call) -> bytes:
    values = [value for name, value in call.headers.items() if _is_searched(name)]
    return "\n".join([call.target.url, *values]).encode("utf-8", "replace")


@lru_cache(256)
def _is_searched(header: str) -> bool:
    """A browser adds `Referer` by itself, from an address that has already been judged."""
    return not _AUTHENTICATES.search(header) and header.lower() != "referer"


def _coding(call: Call) -> str:
    return ", ".join(call.headers.getall("Content-Encoding", ()))


async def _in_hand(call: Call, body: Body) -> bytes | None:
    """The whole body, if it is small and comes at once."""
    if (ready := body.ready) is not None or is_grpc(call.headers):
        return ready
    with suppress(TimeoutError):
        async with asyncio.timeout(_STREAM_WAIT if body.length is None else _WAIT):
            return await body.whole(_READ_AHEAD)
    return None
