"""This gateway process, as others know it."""

from dataclasses import dataclass, field
from pathlib import Path

from gateway.model.call import new_id


@dataclass(frozen=True, slots=True)
class Replica:
    """One gateway's id and addresses."""

    agents_url: str = ""  # how this machine reaches each port
    operator_url: str = ""
    peer_url: str = ""  # how other replicas reach the agents' port
    tls_cert: Path | None = None  # the certificate of both ports, where they serve TLS
    id: str = field(default_factory=new_id)
