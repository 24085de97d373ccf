"""A record of the decision log in words: what happened, what caused it and what to do.

It is worked out when the record is read, so it costs a request nothing and suits today's policy.
"""

import json
import math
from dataclasses import dataclass
from typing import Any

from gateway.model.outcome import Outcome, Refusal, Verdict
from gateway.model.target import Target, is_address
from gateway.policy.mends import split_mend
from gateway.policy.policy import Policy

Record = dict[str, Any]

_HAND_OVER = "sign in for the agent: take over its browser under Sessions"
_OTHER_SOURCE = "Use another source, or the site's API if it has one."
_UNREACHED = ("connect_failed", "connect_timeout", "dns_timeout", "tls_failed", "upstream_proxy")
_NETWORK = "The site is down, or the gateway's network cannot reach it. No rule refused it."
_CHECK_SITE = "Check the address, and that the site answers from the gateway's machine."
# A cause and advice, by reason or else by outcome, where the site turned a request away.
_BY_SITE = {
    "network_block": (
        "A filter on the gateway's own network, not the site.",
        "Ask whoever runs that network to allow the host.",
    ),
    "waiting_room": ("The site's queue for visitors.", "Try again when the site is less busy."),
    "status_403": (
        "The site forbids this request, and does not say why.",
        f"If it needs a credential, check the agent's. Otherwise: {_OTHER_SOURCE}",
    ),
    "wall": (
        "The site's own defence against automated visitors.",
        "Doorstep does not get round walls. Ask the site to admit your agents, or pass its check "
        f"yourself by taking over the agent's browser under Sessions. {_OTHER_SOURCE}",
    ),
    "login": (
        "The site wants credentials that the request lacked, or it rejected them.",
        f"For an API, give it a key under `secrets` in the policy. For a page, {_HAND_OVER}.",
    ),
    "paywall": (
        "The site keeps this for subscribers.",
        f"If you subscribe, {_HAND_OVER}. Otherwise use another source.",
    ),
    "consent": (
        "The site wants a person's consent first.",
        "Take over the agent's browser under Sessions, and make the choice there.",
    ),
    "needs_js": (
        "The site builds this page in the browser.",
        "Have the agent use fetch, which renders it, or a browser session.",
    ),
    "not_found": (
        "The site has no page at this address.",
        "Check the address: the page may have moved, or the agent may have guessed it.",
    ),
    "payment": (
        "The site's price, which the gateway did not pay.",
        "Check the budget and the wallet under Spending. The gateway pays x402, MPP and "
        "pay-per-crawl offers; any other bill is settled with the site.",
    ),
    "rate_limited": (
        "The site's own limit on requests.",
        "Wait: the gateway leaves the site alone for as long as it asks. Sites lists each hold.",
    ),
    "robots": ("The site's robots.txt could not be read.", "Try again later."),
    "error": (
        "A fault at the site, not in the gateway.",
        "Try again later. If it lasts, tell the site's owner or use another source.",
    ),
}
_REJECTED = (
    "The site did not accept the request as the agent sent it.",
    "Check its method, address, headers and body. Repeating it unchanged will not help.",
)
# The same where the gateway ended it. The refusal's own mend, if it has one, is the advice.
_BY_GATEWAY = {
    "held": ("A hold: the site asked to be left alone. No rule of yours refused it.", ""),
    "loop_breaker": ("The agent keeps repeating a request that the site refuses.", ""),
    "paused": ("An operator paused this agent, or all agents.", ""),
    "agent_rate": ("This agent's own `rate` in the policy.", "Send fewer at once."),
    "crawl_delay": ("The Crawl-delay in the site's robots.txt.", "Send fewer at once."),
    "slowed_down": ("The site asked for a slower pace.", "Send fewer at once."),
    "inbox_full": ("The limit on approvals that may be asked for.", ""),
    "private_address": ("The address guard, which keeps agents off private networks.", ""),
    "operator_port": ("The address guard.", "Nothing: no agent may reach the console."),
    "approval_denied": ("A person's decision.", "Nothing. The agent may ask again later."),
    "no_budget": ("The policy has no budget.", "To let agents pay, give them one."),
    "client_left": (
        "The agent closed its connection before the reply was ready.",
        "If it gave up waiting, give its client a longer timeout, or send fewer at once.",
    ),
    "gateway_ended": (
        "The gateway was killed, or crashed, during the request.",
        "The site may have acted on it. Look there before sending it again.",
    ),
    "dns_failed": ("The name does not resolve.", "Check its spelling, and the gateway's DNS."),
    **dict.fromkeys(_UNREACHED, (_NETWORK, _CHECK_SITE)),
    "idle_timeout": ("The site was too slow to answer.", "Try again later."),
    "bad_certificate": ("The site's certificate.", "Tell the site's owner."),
    **dict.fromkeys(("no_reply", "bad_reply", "body_cut_short"), _BY_SITE["error"]),
    "robots": ("The site's robots.txt or usage signals.", _OTHER_SOURCE),
    "rate_limited": ("The gateway's pace for this site.", "Send fewer at once."),
    "approval": ("It needs a person's word.", "Decide it in the Inbox."),
    "payment": ("The site's price, and the policy on payments.", _BY_SITE["payment"][1]),
    "denied": ("The gateway's policy.", "`doorstep explain URL` shows each check that it meets."),
}
_FAILED = ("The gateway could not complete the request.", f"Try again. {_CHECK_SITE}")
_MALFORMED = ("The request itself.", "Have the agent correct it.")
_SITES_OWN = ("wall", "login", "paywall", "consent", "needs_js", "not_found")
_NO_RULE = ("held", "loop_breaker", "paused", "private_address", "operator_port", "no_budget")
_CLASSIFIED = ("error_page", "too_many_requests", "quota_spent")


@dataclass(frozen=True)
class Diagnosis:
    """Why a request ended as it did."""

    happened: str
    cause: str
    advice: str | None = None
    rule: str | None = None  # only one that brought the outcome about
    snippet: str | None = None  # policy to paste, which the advice leads up to


def diagnose(record: Record, policy: Policy) -> Diagnosis:
    outcome, reason, status = record["outcome"], record["reason"], record["status"]
    if outcome == Outcome.OK:
        return _passed(record)
    answered = record["upstream_status"] or (not record["detail"] and status)
    if reason not in _BY_GATEWAY and (
        outcome in _SITES_OWN or (answered and _in_sites_words(record))
    ):
        return _turned_away(record, policy, answered or status)
    usual = _MALFORMED if status and status < 500 else _FAILED
    cause, advice = _BY_GATEWAY.get(reason) or _BY_GATEWAY.get(outcome, usual)
    advice, snippet = split_mend(record["mend"] or advice)
    # Older records name the `access` rule that let the request by, whatever then became of it.
    rule = None if outcome == Outcome.ERROR or reason in _NO_RULE else record["rule"]
    happened = record["detail"] or "The request ended with no reply."
    return Diagnosis(happened, cause, advice or None, rule, snippet or _opening(record))


def _in_sites_words(record: Record) -> bool:
    """Whether the outcome is the site's reply, relayed or reported, and no refusal of ours."""
    reason = record["reason"] or ""
    return not record["detail"] or reason.startswith("status_") or reason in _CLASSIFIED


def _passed(record: Record) -> Diagnosis:
    if record["upstream_status"]:
        happened = f"The site answered {record['upstream_status']}."
    elif record["kind"] == "tunnel":
        happened = "The connection was passed on unopened."
    else:
        happened = "The gateway answered it without asking the site."
    if "would_refuse" in record["notes"]:
        return Diagnosis(happened, "A refusal that the policy only reports.")
    return Diagnosis(happened, "The policy allows it.", rule=record["rule"])


def _turned_away(record: Record, policy: Policy, status: int) -> Diagnosis:
    outcome = Outcome(record["outcome"])
    verdict = Verdict(outcome, record["reason"], record["vendor"])
    happened = record["detail"] or Refusal.by_site(verdict, status).detail
    cause, advice = _BY_SITE.get(verdict.reason) or _BY_SITE.get(outcome, _BY_SITE["error"])
    if outcome is Outcome.ERROR and status in range(400, 500):
        cause, advice = _REJECTED
    advice, snippet, target = record["mend"] or advice, None, target_of(record)
    if target and outcome is Outcome.WALL and verdict.reason not in _BY_SITE:
        if not policy.identity(record["agent"]).url:
            advice += " Requests are unsigned: with `identity.url`, a site can tell who is calling."
        advice += " To keep agents from trying it again, add to a policy file:"
        snippet = _site_rule(target, 'access: deny, hint: "It blocks agents. Use another source."')
    elif target and outcome is Outcome.RATE_LIMITED:
        pace = policy.rules(record["agent"], record["method"], target).pace
        half = pace.per_second / 2 if pace and pace.per_second < math.inf else 1
        key = "asset_rate" if record["kind"] == "asset" else "rate"
        advice += " If it recurs, slow down by adding to a policy file:"
        snippet = _site_rule(target, f"{key}: {_rate(half)}")
    return Diagnosis(happened, cause, advice, snippet=snippet)


def _opening(record: Record) -> str | None:
    """Policy for a refusal whose mend names only a setting."""
    if record["reason"] == "no_budget":
        return "payments: {budget: USD 5/day}"
    target = target_of(record) if record["reason"] == "private_address" else None
    if target and is_address(target.host):
        host = f"[{target.host}]" if ":" in target.host else target.host
        return f'network: {{allow_private: ["{host}:{target.port}"]}}'
    return None


def target_of(record: Record) -> Target | None:
    """None for an address that the log cut short or masked."""
    try:
        return Target.parse(record["url"])
    except Refusal:
        return None


def _site_rule(target: Target, values: str) -> str:
    return f"sites: [{{match: {json.dumps(target.host)}, {values}}}]"


def _rate(per_second: float) -> str:
    if per_second >= 1:
        return f"{int(per_second)}/s"
    return f"{int(per_second * 60)}/min" if per_second >= 0.1 else f"{per_second * 3600:.3g}/h"
