"""An asset is what a browser loads for a page that its agent was given. Headers only claim that."""

import re
from dataclasses import dataclass

from gateway.model.call import Call
from gateway.model.content import Content, content_of
from gateway.model.message import Reply
from gateway.model.target import site_of
from gateway.pipeline.stage import Rest, Stage
from gateway.util.clock import Clock
from gateway.util.ttl_cache import TTLCache

_MOST = 50_000
_OPEN_FOR = 3600  # seconds after the page's last request
_HOST = re.compile(r"https?://\[?([a-z0-9._-]{1,253}(?![^/:])|[0-9a-f:]{2,39}(?=\]))")
_LOADS_MORE = ("style", "script", "worker", "sharedworker", "serviceworker")
_NEVER_DATA = ("image", "font", "style", "audio", "video", "track")
_DATA = re.compile(r"json|csv|pdf|(?<!svg\+)xml|zip|officedocument", re.IGNORECASE)


class GivenPages:
    """The sites on which each agent's browser was lately given a page."""

    def __init__(self, clock: Clock) -> None:
        self._now = clock.steady
        self._sites: TTLCache[tuple[str, str], bool] = TTLCache(_MOST)

    def note_page(self, call: Call, reply: Reply) -> None:
        html = "html" in reply.headers.get("Content-Type", "html").lower()
        if html and not 300 <= reply.status < 304:
            self._keep(call, call.target.site, "")

    def note_asset(self, call: Call, reply: Reply) -> None:
        """A style sheet or a script loads more in its own name."""
        if call.headers.get("Sec-Fetch-Dest", "style") in _LOADS_MORE and reply.status < 400:
            self._keep(call, call.target.site)

    def covers(self, call: Call) -> bool:
        """Whether the page that the request names is one of them."""
        if call.caller.session:  # the gateway's own browser, whose pages all came through it
            return True
        site = _initiator(call)
        if site is None or not self._sites.get((call.caller.agent, site), self._now()):
            return False
        self._keep(call, site)
        return True

    def _keep(self, call: Call, *sites: str) -> None:
        now = self._now()
        for site in sites:
            self._sites.put((call.caller.agent, site), True, now, now + _OPEN_FOR)


@dataclass(frozen=True)
class LocalPagesStage(Stage):
    """Notes the pages of an agent's own server, whose assets are often on public sites."""

    pages: GivenPages

    async def handle(self, call: Call, rest: Rest) -> Reply:
        reply = await rest(call)
        self.pages.note_page(call, reply)  # a tunnel's reply has no type, so it counts
        return reply


def is_usable(call: Call, reply: Reply) -> bool:
    """Whether a page could use this reply as what it was asked for as."""
    if call.caller.session or content_of(call.target, reply) is Content.NOTHING:
        return True
    if not _DATA.search(reply.headers.get("Content-Type", "")) or reply.status >= 300:
        return True
    if call.headers.get("Sec-Fetch-Dest") in _NEVER_DATA:
        return False
    # No browser lets a page read another site's data without that site's leave.
    return _initiator(call) == call.target.site or "Access-Control-Allow-Origin" in reply.headers


def _initiator(call: Call) -> str | None:
    """The site of the page behind a request; empty for a page that withholds its address."""
    headers = call.headers
    relation = headers.get("Sec-Fetch-Site")
    if relation in ("same-origin", "same-site"):
        return call.target.site
    for name in ("Origin", "Referer"):
        if named := _HOST.match(headers.get(name, "")):
            return site_of(named[1])
    return "" if relation == "cross-site" else None
