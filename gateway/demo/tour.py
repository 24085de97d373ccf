"""An agent visits each site through the gateway. Every row shows what really happened."""

import itertools
import textwrap
from http import HTTPStatus
from typing import Any

import aiohttp
from rich.text import Text

from gateway.demo import sites
from gateway.demo.screen import Screen, outcome, quoted
from gateway.model.outcome import OperatorError


class Tour:
    """The demo's agent. `api` is a client of the agents' API, with its token."""

    def __init__(self, world: sites.DemoSites, api: aiohttp.ClientSession, screen: Screen) -> None:
        self._sites, self._api, self._screen = world, api, screen
        self._numbers = itertools.count(1)

    async def walk(self) -> str:
        """Show each case, and return the id of the approval that the last one waits for."""
        _, body = await self._sites.get_directly(sites.ARTICLE)
        rows = [("site", Text(f"{self._at_site(0)}: {body.decode()}"))]
        self._screen.case(next(self._numbers), "Without Doorstep", sites.ARTICLE, rows)
        await self._visit("The same article, through Doorstep", sites.ARTICLE, "ok")
        await self._visit("A path that robots.txt disallows", sites.DISALLOWED, "robots")
        await self._visit("A bot wall served with 200", sites.WALLED, "wall")
        await self._visit("A site that asks for a pause", sites.BUSY, "rate_limited")
        await self._visit("The agent asks again too soon", sites.BUSY, "rate_limited")
        priced = await self._visit("A page with a price", sites.PRICED, "approval")
        return str(priced["approval_id"])

    async def finish(self, approval_id: str) -> None:
        """Wait for the person as an agent would, and buy the page if they agree."""
        state = "pending"
        while state == "pending":
            state = (await self._call("GET", f"/v1/approvals/{approval_id}?wait=60"))["state"]
        if state == "approved":
            await self._visit("Approved: the agent asks again", sites.PRICED, "ok")
        elif state == "denied":
            await self._visit("Denied: the agent asks again", sites.PRICED, "denied")
        else:
            self._screen.say(f"The approval is {state}, so the demo's agent buys nothing.")

    async def _visit(self, title: str, address: str, expected: str) -> dict[str, Any]:
        before = len(self._sites.visits)
        asked = {"url": self._sites.url(address), "format": "text", "render": "never"}
        answer = await self._call("POST", "/v1/fetch", asked)
        rows = [("site", Text(self._at_site(before))), *_at_agent(answer)]
        self._screen.case(next(self._numbers), title, address, rows)
        if answer["outcome"] != expected:
            raise OperatorError(
                f"The demo expected the outcome {expected} for {address}. "
                f"{answer.get('detail', '')}"
            )
        return answer

    def _at_site(self, since: int) -> str:
        if not (visits := self._sites.visits[since:]):
            return "was not asked for it"
        statuses = ", then ".join(f"{v.status} {HTTPStatus(v.status).phrase}" for v in visits)
        if all(visit.key for visit in visits):
            return f"verified the signature and answered {statuses}"
        return f"answered {statuses}"

    async def _call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        try:
            async with self._api.request(method, path, json=body) as response:
                return dict(await response.json(content_type=None))
        except aiohttp.ClientError as error:
            raise OperatorError(f"The demo's gateway did not answer: {error}") from None


def _at_agent(answer: dict[str, Any]) -> list[tuple[str, Text]]:
    name = answer["outcome"]
    if name == "ok":
        paid = answer["labels"].get("Doorstep-Paid")
        text = textwrap.shorten(
            answer["text"].removeprefix(answer["title"]), 68, placeholder=" ..."
        )
        title = answer["title"] + (f", bought for {paid}" if paid else "")
        return [("agent", outcome(name, title)), ("", quoted(text))]
    if answer.get("upstream_status") == HTTPStatus.TOO_MANY_REQUESTS:
        return [("agent", outcome(name, f"It is told to wait {answer['retry_after']} s."))]
    if name == "wall":
        return [
            ("agent", outcome(name, "It gets none of the page's text, and this note:")),
            ("", quoted(answer["note"])),
        ]
    return [("agent", outcome(name, answer["detail"]))]
