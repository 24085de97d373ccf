"""A credential counts only where the site refuses the request without it, and takes it with it."""

import hashlib
import re
from functools import lru_cache

from gateway.evidence.claim import SAFE, Claim, Probe, Sample
from gateway.model.content import Content, content_of
from gateway.model.message import Headers, Reply, Request

# Not cookies: they are how a browser reads documents.
_HEADER = re.compile(r"auth(?!or$)|token|secret|[-_]key$|apikey", re.IGNORECASE)
_NO_CREDENTIAL = re.compile(r"idempotency|^sec-|[cx]srf|payment", re.IGNORECASE)
_PARAMETER = re.compile(
    r"(?:^|&)(?:key|token|appid|(?:api|access|auth)[-_]?(?:key|token))=[^&]+", re.IGNORECASE
)
_ID = re.compile(r"/[^/0-9]*[0-9][^/]*")
_MODEL_CALL = re.compile(r"/(?:(?:chat/)?completions|responses|embeddings|messages)$")
_DEMANDS = (401, 403)
_NO_GET = (404, 405, 406, 415, 422, 501)  # not 400 or 500, which a malformed key can cause


@lru_cache(maxsize=128)
def credential_headers(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(n for n in names if _HEADER.search(n) and not _NO_CREDENTIAL.search(n))


def in_query(raw: str) -> list[str]:
    return _PARAMETER.findall(raw.partition("?")[2])


class CredentialClaim(Claim):
    """The request is a call to an API that its sender holds a key to."""

    evidence = "the site demands the credential that the request carries"
    by_reply = False

    def __init__(self, request: Request, names: tuple[str, ...]) -> None:
        self._request, self._names = request, names
        values = [request.headers.getall(name) for name in names], in_query(request.target.raw)
        digest = hashlib.sha256(ascii(values).encode()).hexdigest()
        folder, slash, rest = request.target.path[1:].partition("/")
        self.scope = (digest, folder, _ID.sub("/*", slash + rest))
        self.wider = (digest, folder) if slash else None

    async def probe(self, probe: Probe) -> bool:
        """A safe request shows by its own reply that the key is taken. Another cannot wait."""
        keyed, raw = Headers(self._request.headers), self._request.target.raw
        bare = Headers((name, value) for name, value in keyed.items() if name not in self._names)
        status = (await probe(_without_key(raw), bare)).reply.status
        if self._request.method in SAFE:
            return status in _DEMANDS
        if status in _DEMANDS and _takes(await probe(raw, keyed), *_NO_GET):
            return True
        # A model's endpoint may take only POST, but the list of models has the same key.
        path, mark, query = raw.partition("?")
        if status < 400 or not _MODEL_CALL.search(path):
            return False
        raw = _MODEL_CALL.sub("/models", path) + mark + query
        demanded = (await probe(_without_key(raw), bare)).reply.status in _DEMANDS
        return demanded and _takes(await probe(raw, keyed))

    async def shown_by(self, sample: Sample) -> bool:
        return _takes(sample, 101)

    def excuses(self, reply: Reply) -> bool:
        return True


def _takes(sample: Sample, *others: int) -> bool:
    if 200 <= sample.reply.status < 300:
        return content_of(sample.request.target, sample.reply) is not Content.PAGE
    return sample.reply.status in others


def _without_key(raw: str) -> str:
    path, _, query = raw.partition("?")
    rest = _PARAMETER.sub("", query).lstrip("&")
    return f"{path}?{rest}" if rest else path
