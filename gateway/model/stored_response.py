"""A reply as fetch holds it, and as a bought one is stored."""

from dataclasses import dataclass, field

from gateway.model.body import nothing
from gateway.model.message import Headers, Reply


@dataclass(slots=True)
class StoredResponse:
    """One reply from a site, whole and decompressed."""

    status: int
    content_type: str
    body: bytes
    location: str | None = None
    cookies: list[str] = field(default_factory=list)
    signals: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    approved: bool = False  # a person let the request through
    kept_until: float | None = None  # set when it was bought
    partial: str | None = None  # why a bought body is not whole

    def head(self) -> Reply:
        return Reply(self.status, "", Headers({"Content-Type": self.content_type}), nothing)
