"""The refusals that more than one part of the pool gives."""

from gateway.model.outcome import Outcome, Refusal


def unavailable(
    reason: str, detail: str, mend: str | None = None, retry_after: float | None = None
) -> Refusal:
    return Refusal(Outcome.ERROR, reason, detail, mend, status=503, retry_after=retry_after)


def no_session() -> Refusal:
    return Refusal(
        Outcome.NOT_FOUND,
        "no_session",
        "No session has that id or name: it was never made, was deleted, or is another's.",
        note=(
            "Check the spelling. GET /v1/sessions lists your sessions; POST /v1/sessions or the "
            "browser_open tool makes one, which starts signed out."
        ),
    )


def browser_gone() -> Refusal:
    detail = "The session's browser has stopped. It starts again when it is next used."
    return unavailable("browser_stopped", detail, retry_after=1)


def out_of_memory(limit: int) -> Refusal:
    return Refusal(
        Outcome.ERROR,
        "browser_memory",
        f"The browser was stopped: its pages took over {limit // 2**20} MiB (browser.max_memory).",
        "If they need that much, raise browser.max_memory.",
        status=503,
        note="Its tabs are closed, and a session keeps its sign-in. The same pages would stop it "
        "again, so open fewer tabs or use another page.",
    )


def with_a_person(approval_id: str) -> str:
    return f"The session is with a person. Wait on approval {approval_id}."


class OwnedByPeer(Refusal):
    """Another replica holds the session. The doors pass the request on to `peer_url`."""

    def __init__(self, peer_url: str) -> None:
        detail = "The session runs on another replica, which did not take this request."
        super().__init__(Outcome.ERROR, "session_elsewhere", detail, status=503, retry_after=5)
        self.peer_url = peer_url


def conflict(reason: str, detail: str, note: str, status: int = 409) -> Refusal:
    return Refusal(Outcome.ERROR, reason, detail, status=status, note=note)
