"""What the log says of a request, with nothing private in it."""

import json
import re
from collections.abc import Callable
from functools import lru_cache

from gateway.known_keys.paths import without_path_tokens, without_quoted_tokens
from gateway.model.call import Call, Result
from gateway.model.outcome import Outcome, Verdict
from gateway.model.rules import Kind
from gateway.observe.journal import Row
from gateway.policy.mends import split_mend
from gateway.policy.source import PolicySource
from gateway.store.tables.decisions import decisions
from gateway.util.clock import Clock

_MAX_TEXT = 1000
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_MASK = re.compile(r"\*{2,}")
_ENDED = Verdict(Outcome.ERROR, "gateway_ended")
_COLUMNS = [column.name for column in decisions.c if column.name != "id"]
_CUT_OFF = {
    "outcome": str(_ENDED.outcome),
    "reason": _ENDED.reason,
    "detail": "The gateway ended during this request, which may have reached the site.",
    **dict.fromkeys(("queued_ms", "upstream_ms", "total_ms", "bytes_out", "bytes_in"), 0),
}
_FILL_IN = "Replace <ID> with what the log hides, or with * for any."
_TOKEN = re.compile(r"ds[to]_[\w-]{32,}|eyJ[\w.-]{24,}")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Records:
    """Makes a request's record in two parts: before it leaves, and when it has ended."""

    def __init__(self, policy: PolicySource, clock: Clock, redact: Callable[[str], str]) -> None:
        self._policy, self._clock, self._redact = policy, clock, redact
        self._notes = lru_cache(maxsize=64)(self._encode)  # most requests have the same ones
        self._names = lru_cache(maxsize=1024)(self._clean)  # of sites and methods

    def opening(self, call: Call) -> Row:
        caller, target = call.caller, call.target
        kept = () if caller.person else self._policy.settings.log.keep_query
        url = self._clean(target.url_keeping(kept))
        return {
            "at": self._clock.now(),
            "request_id": call.id,
            "agent": caller.agent,
            "token_id": caller.token_id,
            "grants": " ".join(caller.grant_ids) if caller.grants else None,
            "session": caller.session,
            "door": str(call.door),
            "method": self._names(call.method),
            "url": url if self._keeps_path(call) else without_path_tokens(url),
            "site": self._names(target.site),
            "kind": str(call.kind),
        }

    def ending(self, call: Call, result: Result) -> Row:
        refusal, verdict, whole = result.refusal, result.verdict, self._keeps_path(call)
        quoting = self._clean if whole else self._clean_quoting
        if waived := call.decision.waived:
            call.trace.note("would_refuse", quoting(f"{waived.outcome}: {waived.detail}"))
        if call.caller.person:
            call.trace.note("sent_by", "a person, during a hand-over")
        notes, timings = call.trace.read_notes(), call.trace.read_timings()
        trace = call.caller.traceparent or call.headers.get("traceparent")
        status = call.decision.cache.status if call.decision.cache else call.transfer.status
        signals = call.decision.signals
        return {
            "at": self._clock.now(),
            "kind": str(call.kind),
            "rule": refusal.rule if refusal else _let_by(call, result),
            "outcome": str(verdict.outcome),
            "reason": verdict.reason or None,
            "vendor": verdict.vendor,
            "status": refusal.status if refusal else status,
            "upstream_status": call.transfer.status,
            "detail": refusal and quoting(refusal.detail),
            "mend": refusal and refusal.mend and self._mend(refusal.mend, whole),
            "queued_ms": _ms(timings.queued),
            "upstream_ms": _ms(call.transfer.upstream_seconds),
            "total_ms": _ms(timings.total),
            "bytes_out": call.transfer.bytes_out,
            "bytes_in": call.transfer.bytes_in,
            "traceparent": trace if trace and _TRACEPARENT.fullmatch(trace) else None,
            "notes": self._notes(notes) if notes else None,
            "delivered": _delivered(call, result, status),
            "signals": self._notes(tuple(sorted(signals.items()))) if signals else None,
        }

    def clear_caches(self) -> None:
        """A text may hold a secret that has become known since."""
        self._notes.cache_clear()
        self._names.cache_clear()

    def _keeps_path(self, call: Call) -> bool:
        log = self._policy.settings.log
        return bool(log.keep_path and not call.caller.person and log.keeps_path(call.target.host))

    def _encode(self, notes: tuple[tuple[str, str], ...]) -> str:
        return json.dumps({name: self._clean(text) for name, text in notes})

    def _mend(self, mend: str, whole: bool) -> str:
        """Pasted into a rule, a mask's asterisks would be a wildcard."""
        if not split_mend(mend)[1]:
            return self._clean(mend) if whole else self._clean_quoting(mend)
        shown = self._clean(mend)
        shown = _MASK.sub("<ID>", shown if whole else without_quoted_tokens(shown, lambda _: "**"))
        return f"{_FILL_IN} {shown}" if "<ID>" in shown else shown

    def _clean_quoting(self, text: str) -> str:
        return without_quoted_tokens(self._clean(text))

    def _clean(self, text: str) -> str:
        text = self._redact(text)[: 2 * _MAX_TEXT]
        if "_" in text or "eyJ" in text:
            text = _TOKEN.sub("[token]", text)
        text = text[:_MAX_TEXT]
        return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


def _let_by(call: Call, result: Result) -> str | None:
    """The rule that allowed a request is not what made its site turn it away."""
    return call.rules.sources.get("access") if result.verdict.outcome is Outcome.OK else None


def _delivered(call: Call, result: Result, status: int | None) -> bool:
    """A page reached the agent whole. A further look at one that the door holds is no new page."""
    outcome = result.verdict.outcome
    return (
        result.complete
        and call.kind is Kind.PAGE
        and (outcome is Outcome.OK or (outcome is Outcome.NEEDS_JS and call.decision.navigation))
        and 200 <= (status or 0) < 300
        and not call.stored
        and (call.method == "GET" or call.decision.navigation)  # a tool call or a write is no page
    )


def completed(row: Row) -> Row:
    """A request that has only its `begun` line is logged at the time when it left."""
    known = row | _CUT_OFF if "begun" in row else row
    return {name: known.get(name) for name in _COLUMNS}


def _ms(seconds: float) -> float:
    return round(seconds * 100_000) / 100
