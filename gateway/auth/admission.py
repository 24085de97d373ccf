"""The pipeline's first stage: may this caller make this request at all?"""

from dataclasses import dataclass, replace

from gateway.approvals.model import APPROVED_REQUEST
from gateway.auth import overrides
from gateway.auth.callers import Callers
from gateway.auth.grants.authority import Grants
from gateway.model.caller import Caller
from gateway.model.exchange import Door, Exchange
from gateway.model.outcome import Outcome, Refusal
from gateway.model.rules import Kind
from gateway.policy.kinds import assign_kind
from gateway.policy.policy import Policy
from gateway.runtime import Runtime


@dataclass(frozen=True)
class AdmissionStage:
    rt: Runtime
    callers: Callers
    grants: Grants

    def tunnels(self, caller: Caller, host: str) -> bool:
        """Whether the caller's CONNECT to `host` is passed on with TLS closed."""
        policy = self.rt.policy.current
        return policy.tunnels(caller.agent, host) and not self.grants.needs_sight(caller)

    async def admit(self, ex: Exchange, active: int, own: int = 0) -> None:
        """Set the exchange's rules and kind, or refuse it. No name is looked up before this.

        `active` requests are in progress, and `own` of them are this agent's.
        """
        policy, agent, host = self.rt.policy.current, ex.caller.agent, ex.target.host
        ex.rules = policy.rules(agent, ex.method, ex.target)
        assign_kind(ex, policy)
        if ex.method == "CONNECT":
            ex.kind = Kind.TUNNEL
        elif ex.kind is Kind.TUNNEL:  # plain HTTP or fetch: there is no TLS to leave closed
            ex.kind = Kind.API
        if ex.door is Door.ROBOTS:
            # A rule that opens one folder of a site does not shut out its robots.txt.
            if policy.closes(agent, host):
                ex.refuse(_denied(ex, policy))
        else:
            self._judge(ex, active, own)
        if ex.caller.grants:
            self.grants.admit(ex)
        if ex.body:
            await overrides.judge_body(ex, ex.body, policy)

    def _judge(self, ex: Exchange, active: int, own: int) -> None:
        self.confirm(ex)
        if active > (most := self.rt.settings.limits.requests):
            raise overloaded("requests", most)
        check_share("requests", most, active, ex.caller.agent, own)
        if ex.rules.access == "deny" or (ex.kind is Kind.TUNNEL and ex.rules.access == "ask"):
            ex.refuse(_denied(ex, self.rt.policy.current))
        overrides.judge(ex, self.rt.policy.current)

    def review(self, ex: Exchange) -> Refusal | None:
        """Why a request that has reached its site may not go on under a new policy, if so."""
        policy = self.rt.policy.current
        ex.rules = policy.rules(ex.caller.agent, ex.method, ex.target)
        try:
            if ex.door is Door.ROBOTS:
                if policy.closes(ex.caller.agent, ex.target.host):
                    ex.refuse(_denied(ex, policy))
                return None
            approved = APPROVED_REQUEST in ex.notes or ex.allowance
            if ex.rules.access == "deny" or (ex.rules.access == "ask" and not approved):
                ex.refuse(_denied(ex, policy))
            overrides.judge(ex, policy)
        except Refusal as refusal:
            return refusal
        return None

    def confirm(self, ex: Exchange) -> None:
        # Many callers can wait on one robots.txt, so it outlives the one that asked first.
        if ex.door is not Door.ROBOTS:
            self.callers.check(ex.caller)


def _denied(ex: Exchange, policy: Policy) -> Refusal:
    rule, agent = ex.rules.sources.get("access"), ex.caller.agent
    # A shared rule cannot open what an agent's own rule closes, nor always what another one does.
    mend = f"To allow it, change the rule at {rule} to `access: allow`, or narrow it."
    for key, sites in (("defaults",), "sites"), (("agents", agent), f"agents.{agent}.sites"):
        if str(policy.places.get((*key, "access"))) == rule:
            mend = (
                f"To allow it, add a rule under `{sites}` with `access: allow`, or change {rule}."
            )
    return Refusal(
        Outcome.DENIED,
        "policy",
        f"The policy does not let {ex.caller.agent} send this {ex.method} to {ex.target.host}.",
        mend,
        rule=rule,
    )


def overloaded(limit: str, value: int) -> Refusal:
    return Refusal(
        Outcome.ERROR,
        "overloaded",
        f"The gateway is at its limit of {value} {limit}.",
        f"Raise limits.{limit}, or add a replica.",
        status=503,
        retry_after=1,
    )


def check_share(limit: str, value: int, total: int, agent: str, own: int) -> None:
    """The last eighth of a limit is kept from an agent that holds over half of it."""
    kept = value // 8
    if kept and total > value - kept and own > value // 2:
        detail = f"{agent} holds most of the gateway's {value} {limit}. The rest are for others."
        raise replace(overloaded(limit, value), detail=detail)
