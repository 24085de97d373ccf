"""Every way of driving a session works through a replica that does not hold it."""

import asyncio

from tests.browser.agents import PATIENT, Agent, Person, club
from tests.doors.mcp.test_mcp import over_http


def test_actions_fetch_mcp_and_the_live_view_reach_the_holder(make_gateway, postgres, origin):
    database = postgres.new_database()
    holder = make_gateway(PATIENT, store=database)
    other = make_gateway(home=holder.home.root, store=database)
    club(origin)
    Agent(holder, "club")
    agent = Agent(other, "club")
    assert agent.do("navigate", url=origin.url("/members"))["outcome"] == "login"

    ticket = other.operator.post(f"/api/sessions/{agent.id}/handover", timeout=150).json()
    assert agent.refused("snapshot")["reason"] == "session_locked"
    assert agent.api.post("/cdp/operator", json={"session": agent.id}).status_code == 404
    person = Person(other, agent.id)
    person.sign_in()
    person.decide(ticket, "approve")
    assert agent.wait({"approval_id": ticket["id"]})["state"] == "approved"

    fetched = agent.api.post("/v1/fetch", json={"url": origin.url("/members"), "session": "club"})
    assert fetched.json()["title"] == "Members"

    async def title():
        async with over_http(other) as client:
            page = await client.call_tool("browser_snapshot", {"session": "club"})
            return page.meta["doorstep/result"]["title"]

    assert asyncio.run(title()) == "Members"
    assert [each.metric("doorstep_browser_running") for each in (holder, other)] == [1, 0]
    assert "Traceback" not in holder.output + other.output
