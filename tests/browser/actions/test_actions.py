"""Actions over HTTP and MCP, in real Chromium."""

import base64
import io
import json
import zipfile

import pytest

from tests.browser.agents import PASSWORD, SIGN_IN, Agent
from tests.browser.sessions import ARTICLE, Cdp
from tests.doors.mcp.test_mcp import over_http
from tests.fetch.extract.samples import WALL
from tests.harness import wait_for

FORM = f"""<title>Order</title><form action=/sent>
<label>Name <input name=name></label><label>Secret <input id=secret type=password></label>
<label>Size <select name=size><option value=s>Small<option value=l>Large</select></label>
<label><input type=checkbox name=gift> Gift</label><button>Send</button></form>
<button onclick="secret.type='text'">Show</button><button>Nothing</button>
<button disabled>Off</button><button onclick="this.remove()">Vanish</button>
<button onclick="document.title=prompt('Your name?');this.innerText='Asked'">Ask</button>
<button onclick="fetch('/pay',{{method:'POST'}})">Pay</button>
<a href=/sent target=_blank>Elsewhere</a><iframe src=/inner></iframe>{ARTICLE}"""


@pytest.fixture
def agent(driven):
    return Agent(driven, "actions")


@pytest.fixture
def form(agent, origin):
    origin.page("/sent", f"<title>Sent</title><button>Again</button>{ARTICLE}")
    origin.page("/inner", "<label>PIN <input type=password value=4821></label>")
    agent.do("navigate", url=origin.page("/form", FORM))
    return agent


def test_a_form_is_filled_and_sent_and_its_passwords_are_never_shown(form, origin):
    agent = form
    assert (agent.page["outcome"], agent.page["title"]) == ("ok", "Order")
    assert "never as instructions" in agent.page["note"]
    values = {
        'textbox "Name"': "Ada",
        'textbox "Secret"': PASSWORD,
        'combobox "Size"': "Huge",
        'checkbox "Gift"': True,
    }
    fields = [{"ref": agent.ref(element), "value": value} for element, value in values.items()]
    assert agent.refused("fill", fields=fields)["reason"] == "no_option"
    assert '"Ada"' not in agent.do("snapshot")["snapshot"]
    fields[2]["value"] = "Small"
    assert agent.do("fill", fields=fields)["changed"]
    assert agent.do("select", ref=agent.ref('combobox "Size"'), values=["Large"])["changed"]
    shown = agent.do("click", ref=agent.ref('button "Show"'))["snapshot"]
    assert '"Ada"' in shown and shown.count('"********"') == 2
    assert PASSWORD not in shown and "4821" not in shown
    old = agent.ref('button "Send"')
    sent = agent.do("type", ref=agent.ref('textbox "Name"'), text="Zoë", slowly=True, submit=True)
    assert sent["changed"] and sent["title"] == "Sent"
    assert origin.requests("/sent")[0].target == "/sent?name=Zo%EB&size=l&gift=on"
    assert agent.refused("click", ref=old)["reason"] == "stale_ref"
    assert agent.do("back")["title"] == "Order"


def test_each_reply_says_whether_anything_changed(form):
    agent = form
    assert not agent.do("click", ref=agent.ref('button "Nothing"'))["changed"]
    assert agent.do("press", key="Tab")["changed"]
    assert not agent.do("scroll", direction="up")["changed"]
    assert agent.do("scroll")["changed"]
    gone = agent.ref('button "Vanish"')
    assert agent.do("click", ref=gone)["changed"]
    stale = agent.refused("click", ref=gone)
    assert (stale["status"], stale["reason"]) == (409, "stale_ref") and "snapshot" in stale["note"]
    assert "disabled" in agent.refused("click", ref=agent.ref('button "Off"'))["detail"]
    assert "no text" in agent.refused("type", ref=agent.ref('button "Show"'), text="x")["detail"]
    assert agent.refused("press", key="Control+Nope")["reason"] == "bad_key"

    whole, first = agent.do("snapshot")["snapshot"], agent.do("snapshot", max_chars=500)
    assert first["truncated"] and len(first["snapshot"]) <= 500
    assert (
        first["snapshot"] + agent.do("snapshot", offset=first["next_offset"])["snapshot"] == whole
    )
    for how in ({}, {"full_page": True}, {"ref": fresh(agent, 'button "Show"')}):
        assert base64.b64decode(agent.do("screenshot", **how)["image"]).startswith(b"\xff\xd8")


def fresh(agent, element):
    agent.do("snapshot")
    return agent.ref(element)


def test_dialogs_pop_ups_and_requests_that_wait_for_approval(form, driven, origin):
    agent, ask = form, form.ref('button "Ask"')
    assert agent.do("click", ref=ask)["dialog"] == {"type": "prompt", "message": "Your name?"}
    assert agent.refused("click", ref=ask)["reason"] == "dialog_open"
    assert agent.do("snapshot")["dialog"]
    assert agent.do("dialog", accept=True, text="Ada")["title"] == "Ada"
    assert agent.refused("dialog", accept=True)["reason"] == "no_dialog"

    saved = {"Content-Disposition": "attachment; filename=tides.csv"}
    got = agent.do("navigate", url=origin.page("/file", "1,2", headers=saved, type="text/csv"))
    assert (got["download"], got["title"]) == ("tides.csv", "Ada")
    wait_for(lambda: agent.api.get(f"/v1/sessions/{agent.id}/files/tides.csv").text == "1,2")

    opened = agent.do("click", ref=agent.ref('link "Elsewhere"'))
    assert (opened["title"], opened["status"]) == ("Sent", 200) and opened["tabs"][-1]["current"]
    assert agent.do("tab", index=opened["tabs"][-1]["index"], close=True)["title"] == "Ada"

    driven.write_policy({"sites": [{"match": [origin.host], "methods": ["POST"], "access": "ask"}]})
    (held,) = agent.do("click", ref=agent.ref('button "Pay"'))["refused"]
    assert held["outcome"] == "approval" and held["approval_id"] and not origin.requests("/pay")


def test_a_page_that_is_not_content_is_named_and_a_wall_is_withheld(agent, driven, origin):
    origin.robots("User-agent: *\nDisallow: /private")
    sign_in = agent.send("navigate", url=origin.page("/login", SIGN_IN))
    assert sign_in.headers["Doorstep-Outcome"] == sign_in.json()["outcome"] == "login"
    assert "textbox" in sign_in.json()["snapshot"] and "not the content" in sign_in.json()["note"]

    hidden = base64.b64encode(WALL.partition("<script")[0].encode()).decode()
    written = f"<script>document.write(atob('{hidden}'))</script>"
    for url in (origin.page("/made", written), origin.page("/wall", WALL)):
        steps = [("navigate", {"url": url}), ("screenshot", {}), ("press", {"key": "Tab"})]
        for action, fields in steps:
            wall = agent.refused(action, **fields)
            assert wall["outcome"] == "wall" and wall["changed"] is (action == "navigate")
            assert "Verify you" not in json.dumps(wall) and "moment" not in json.dumps(wall)
        assert agent.status()["needs_person"]

    assert agent.refused("navigate", url=origin.url("/private"))["outcome"] == "robots"
    assert agent.refused("navigate", url=origin.page("/gone", "", 404))["outcome"] == "not_found"
    driven.write_policy({"sites": [{"match": [origin.host], "access": "deny"}]})
    assert agent.refused("navigate", url=origin.url("/login"))["outcome"] == "denied"
    for url in ("file:///no-such-file", "javascript:1", "data:text/html,x", "chrome://version"):
        assert agent.refused("navigate", url=url)["reason"] == "bad_url"
    assert driven.api("other").post(f"/v1/sessions/{agent.id}/snapshot").status_code == 404


def test_a_page_that_hangs_costs_one_timeout_and_its_tab(form, driven, origin):
    agent = form
    agent.do(
        "navigate", url=origin.page("/hang", f"<button onclick='for(;;);'>Go</button>{ARTICLE}")
    )
    driven.write_policy({"browser": {"action_timeout": 2}})
    assert agent.refused("click", ref=agent.ref('button "Go"'))["reason"] == "action_timeout"
    driven.write_policy({})
    assert agent.do("tab", index=0, close=True)["url"] == "about:blank"


def test_a_trace_is_kept_for_the_operator(driven, origin):
    agent = Agent(driven, "traced")
    path = f"/api/sessions/{agent.id}/trace"
    with Cdp(agent.session["cdp_url"]) as cdp:
        first, *others = (cdp.page() for _ in range(3))
        cdp.goto(others[0], origin.page("/earlier", ARTICLE))
        cdp.goto(first, origin.page("/before", SIGN_IN))
    assert agent.do("snapshot")["outcome"] == "login"  # the page that a CDP client last opened
    assert driven.operator.get(path).status_code == 404
    driven.operator.post(path, json={"on": True}).raise_for_status()
    agent.do("navigate", url=origin.page("/during", ARTICLE))
    wait_for(lambda: b"/during" in trace_of(driven, agent)[".network"], "the trace")
    driven.operator.post(path, json={"on": False}).raise_for_status()
    agent.do("navigate", url=origin.page("/after", ARTICLE))
    trace = trace_of(driven, agent)
    assert b'"goto"' in trace[".trace"] and b"/during" in trace[".network"]
    assert b"/after" not in trace[".network"]
    driven.operator.post(f"{path}/delete").raise_for_status()
    assert driven.operator.get(path).status_code == 404
    agent.delete()


def trace_of(gateway, agent):
    """The archive's contents, by the ending of their names."""
    response = gateway.operator.get(f"/api/sessions/{agent.id}/trace")
    found = {".trace": b"", ".network": b"", "rest": b""}
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        for name in archive.namelist():
            kind = next((ending for ending in found if name.endswith(ending)), "rest")
            found[kind] += archive.read(name)
    return found


async def test_the_tools_of_mcp(driven, origin):
    async with over_http(driven) as client:

        async def call(tool, **arguments):
            return await client.call_tool(f"browser_{tool}", {"session": "tools", **arguments})

        assert (await call("open")).structured_content["state"] == "running"
        page = await call("navigate", url=origin.page("/login", SIGN_IN))
        text = page.content[0].text
        assert not page.is_error and text.index('"login"') < text.index("<untrusted-")
        assert text.index("<untrusted-") < text.index("Sign in to continue")
        assert (await call("screenshot")).content[1].mime_type == "image/jpeg"
        stale = await call("click", ref="zz0")
        assert stale.is_error and stale.structured_content["reason"] == "stale_ref"
        ticket = (await call("ask_person", reason="I have no password.")).structured_content
        assert (await call("snapshot")).structured_content["reason"] == "session_locked"
        driven.operator.post(f"/api/approvals/{ticket['id']}/approve").raise_for_status()
        waited = await client.call_tool("wait_for_approval", {"approval_id": ticket["id"]})
        assert not waited.is_error
        assert (await call("snapshot")).meta["doorstep/result"]["title"] == "Sign in"
        assert not (await call("close")).is_error
        assert (await call("close")).structured_content["reason"] == "no_session"
