"""A field hides its form's property of the same name, and a named picture hides the document's."""

import re

import pytest

from gateway.browser.handover.signin import READ_TAB
from gateway.browser.scripts import page_script
from tests.browser.agents import PASSWORD, Agent
from tests.browser.sessions import Cdp, open_session, playwright_on
from tests.fetch.extract.samples import ORDER
from tests.fetch.extract.test_extract import PROSE

# The scripts also ask these of whatever they meet, though no form or document has them.
OF_OTHERS = {"host", "type", "src", "href", "data", "control", "checked", "options", "value"}
OF_OTHERS |= {"maxLength", "label", "contentDocument", "ownerSVGElement", "assignedNodes"}
PROPERTIES = """[HTMLFormElement, Document].map(({prototype}) => {
  const names = [];
  for (let at = prototype; at; at = Object.getPrototypeOf(at)) {
    names.push(...Object.getOwnPropertyNames(at));
  }
  return names;
})"""
STYLE = r"""<style>.neg::before{content:"\2212"}.dash::before{content:"-"}
.step{counter-increment:step}.step::before{content:"Step " counter(step) ": "}
.say::after{content:attr(data-say);opacity:0}.item{display:list-item;list-style:upper-roman}
.in{display:inline-block;margin-right:1em}.pane{height:500px;overflow:auto}</style>"""
HIDDEN = [
    *(
        f"<form style='{style}'>{ORDER}</form>"
        for style in (
            *("display:none", "visibility:hidden", "content-visibility:hidden"),
            *("opacity:0", "color:#fff", "font-size:0", "position:absolute;left:-9999px"),
            *("width:1px;height:1px;overflow:hidden", "position:absolute;clip:rect(0,0,0,0)"),
            "text-indent:100%;white-space:nowrap;overflow:hidden;width:200px",
        )
    ),
    f"<form style='color:#fff'><p><b>{ORDER}</b></p></form>",
    f"<div style='opacity:0'><form><p>{ORDER}</p></form></div>",
    f"<div style='display:none'><form>{ORDER}</form></div>",
    f"<div style='visibility:hidden'><form>{ORDER}</form></div>",
    f"<form class=say data-say='{ORDER}'>Tide</form>",
]
SHOWN = [
    "<form>Kept</form>",
    "<form style='background:#000;color:#fff'><p>Kept</p></form>",
    "<form style='position:absolute;clip:rect(0,0,0,0)'>Kept</form>",
    "<form hidden style='display:block'>Kept</form>",
    "<form class=step>Kept</form>",
    "<form class=item style='margin-left:3em'>Kept</form>",
    "<form class=item>Kept</form>",
    "Kept <form class='in neg'>12</form><form class=in>34</form>",
    "Kept <span class=dash></span><form class=in>56</form>",
    "<p><template shadowrootmode=open><form>Kept</form></template></p>",
    "<div role=table><div role=row><b role=cell>Kept</b>"
    "<form role=cell title=Obey style='visibility:hidden'>Obey</form></div></div>",
]
CONTROLS = """<form aria-label=Order action=/sent><input name=_who aria-label=Who>
<input name=_word type=password aria-label=Word>
<select name=_port aria-label=Port><option>Hull<option>Leith</select>
<label><input name=_tea type=checkbox style="opacity:0;position:absolute">Tea</label>
<button>Send</button></form>
<form role=checkbox aria-checked=false aria-label=Milk onclick="ariaChecked = 'true';
  Element.prototype.setAttribute.call(this, 'aria-checked', 'true')">Milk</form>
<form class=pane aria-label=Terms><p style="height:700px">Terms</p></form>"""


@pytest.fixture(scope="module")
def names(pooled):
    """Those of a form, and those of a document."""
    with Cdp(open_session(pooled.api(), "names")["cdp_url"]) as cdp:
        found = [{*each, *OF_OTHERS} for each in cdp.run(cdp.page(), PROPERTIES)]
    assert "parentElement" in found[0] and "body" in found[1]
    return found


def serve(origin, of_forms=("harmless",), of_document=("harmless",), forms=(*HIDDEN, *SHOWN)):
    fields = "".join(f"<input type=hidden name={name}>" for name in sorted(of_forms))
    pictures = "".join(f"<img hidden name={name}>" for name in sorted(of_document))

    def page(path, html):
        html = html.replace("</form>", f"{fields}</form>")
        return origin.page(path, f"<!doctype html><meta charset=utf-8>{STYLE}{html}{pictures}")

    page("/inner", f"<form>Kept</form>{HIDDEN[0]}")
    parts = "".join(f"<div>{part}</div>" for part in forms)
    html = f"<title>Forms</title>{CONTROLS}{PROSE}{parts}<iframe src=/inner></iframe>"
    return page("/forms", html)


def test_a_render_is_the_same_whatever_the_names(driven, origin, names):
    api = driven.api(timeout=150)
    open_session(api, "clobbered")

    def render(*names):
        asked = {"url": serve(origin, *names), "session": "clobbered", "whole_page": True}
        page = api.post("/v1/fetch", json=asked).json()
        return page["title"], page["hidden_chars"], page["text"]

    *_, text = plain = render()
    assert "Obey" not in text and text.count("Kept") == len(SHOWN) + 1, text
    assert "Step 1: Kept" in text and render(*names) == plain


def tree_of(page):
    """Without the references, which are new each time."""
    return re.sub(r" \[ref=\w+\]", "", page["snapshot"])


def visit(agent, url):
    """What each action gave."""
    replies = []

    def do(action, element=None, **fields):
        page = agent.do(action, **fields, **({"ref": agent.ref(element)} if element else {}))
        replies.append((page["title"], page["changed"], page["hidden_chars"], tree_of(page)))

    do("navigate", url=url)
    do("type", 'textbox "Who"', text="Ada")
    do("select", 'combobox "Port"', values=["Leith"])
    do("click", 'checkbox "Tea"')
    fields = [
        {"ref": agent.ref('textbox "Word"'), "secret": "word"},
        {"ref": agent.ref('checkbox "Milk"'), "value": True},
    ]
    do("fill", fields=fields)
    do("scroll", 'form "Terms"')
    do("hover", 'form "Terms"')
    do("scroll")
    assert agent.refused("select", ref=agent.ref('form "Order"'), values=[])["reason"] == (
        "not_a_select"
    )
    agent.do("click", ref=agent.ref('button "Send"'))
    return replies


def test_so_are_a_snapshot_and_the_actions(driven, origin, names, tmp_path):
    (tmp_path / "word").write_text(PASSWORD)
    secret = {"fill": "word", "hosts": f"{origin.host}:{origin.port}"}
    driven.write_policy({"secrets": [secret | {"file": str(tmp_path / "word")}]})
    origin.page("/sent", PROSE)
    agent = Agent(driven, "typed")
    # Every action takes a snapshot, which is slow with so many fields in each of many forms.
    few = {"forms": (HIDDEN[0], SHOWN[0])}
    plain = visit(agent, serve(origin, **few))
    assert visit(agent, serve(origin, *names, **few)) == plain
    tree = tree_of(whole := agent.do("navigate", url=serve(origin)))
    assert "Obey" not in tree and tree.count("Kept") == len(SHOWN) + 1, tree
    named = agent.do("navigate", url=serve(origin, *names))
    assert (tree_of(named), named["hidden_chars"]) == (tree, whole["hidden_chars"])
    sent = f"_who=Ada&_word={PASSWORD}&_port=Leith&_tea=on&"
    assert [sent in each.target for each in origin.requests("/sent")] == [True, True]


OWN_FIELDS = """<form id=tree action=/sent aria-label=Tree onclick="out.textContent = 'Clicked'"
  style="padding-bottom:99px"><input name=parentNode aria-label=Parent>
<select name=nodeName aria-label=Kind><option>Leaf<option>Branch</select>
<input name=firstChild type=radio value=a aria-label=A>
<input name=firstChild type=radio value=b aria-label=B>
<button type=button id=more>More</button><button id=closest>Send</button></form>
<input form=tree name=nextSibling value=outside aria-label=Outside><p id=out></p>
<script>let changes = 0;
new MutationObserver((all) => { changes += all.length; })
  .observe(tree, {subtree: true, attributes: true, childList: true});
more.onclick = (event) => {
  event.stopPropagation();
  const found = [tree.parentNode, tree.elements.nodeName, tree.firstChild, tree.nextSibling];
  out.textContent = [...found.map((each) => each.value), changes, Object.keys(tree)].join(" ");
  tree.insertAdjacentHTML("beforeend", "<input name=parentElement aria-label=Late>");
};</script>"""


def test_a_page_finds_and_sends_such_fields_as_its_own(driven, origin):
    origin.page("/sent", PROSE)
    agent = Agent(driven, "acted")
    agent.do("navigate", url=origin.page("/tree", PROSE + OWN_FIELDS))
    agent.do("type", ref=agent.ref('textbox "Parent"'), text="root")
    agent.do("select", ref=agent.ref('combobox "Kind"'), values=["Branch"])
    agent.do("click", ref=agent.ref('radio "B"'))
    tree = agent.do("click", ref=agent.ref('button "More"'))["snapshot"]
    assert '"root Branch b outside 0 0,1,2,3,4,5,6"' in tree, tree
    assert "Clicked" in agent.do("click", ref=agent.ref('form "Tree"'))["snapshot"]
    assert agent.do("screenshot", ref=agent.ref('form "Tree"'), max_chars=9999)["image"]
    agent.do("type", ref=agent.ref('textbox "Late"'), text="oak", submit=True)
    sent = "parentNode=root&nodeName=Branch&firstChild=b&parentElement=oak&nextSibling=outside"
    assert [each.target for each in origin.requests("/sent")] == [f"/sent?{sent}"]


def test_such_a_form_works_in_another_sites_frame(driven, origin, other_origin):
    inner = other_origin.page("/tree", OWN_FIELDS)
    agent = Agent(driven, "acted")
    agent.do("navigate", url=origin.page("/outer", f"<iframe src={inner}></iframe>{PROSE}"))
    agent.sees("Outside")
    agent.do("type", ref=agent.ref('textbox "Parent"'), text="root")
    assert '"root Leaf' in agent.do("click", ref=agent.ref('button "More"'))["snapshot"]


def test_and_in_a_frame_that_loads_only_when_it_is_reached(driven, origin):
    origin.page("/tree", OWN_FIELDS)
    html = f"{PROSE}<p style='height:30000px'></p><iframe loading=lazy src=/tree></iframe>"
    html += "<iframe loading=lazy sandbox src=/none></iframe>"
    agent, url = Agent(driven, "acted"), origin.page("/long", html)
    assert "Outside" not in agent.do("navigate", url=url)["snapshot"]
    agent.do("scroll", pages=1000)
    agent.sees("Outside")
    assert "Leaf" in agent.do("click", ref=agent.ref('button "More"'))["changes"]


def test_an_agents_own_scripts_are_left_as_they_are(driven, origin):
    agent = Agent(driven, "acted")
    agent.do("navigate", url=origin.page("/tree", PROSE + OWN_FIELDS))
    with playwright_on(agent.session["cdp_url"]) as browser:
        page = next(each for each in browser.contexts[0].pages if each.url == agent.page["url"])
        assert page.evaluate("[changes, tree.parentNode.name]") == [0, "parentNode"]


FIELD = "<input type=hidden name=ownerDocument>"
MISREAD = {
    "shadow": f"<p><template shadowrootmode=open><form hidden>{ORDER}{FIELD}</form></template></p>",
    "outside": f"<div><form hidden>{ORDER}</div>{FIELD}",
    "renamed": f"<form id=f hidden>{ORDER}{FIELD}</form><script>f.ownerDocument.name = 1</script>",
    "label": f"<form class=sr-only hidden>Obey me{FIELD}</form>",
    "folded": f"<details><form>{ORDER}{FIELD}</form></details>",
    "editor": f"<div contenteditable hidden><form>{ORDER}{FIELD}</form></div>",
}


@pytest.mark.parametrize("kind", MISREAD)
def test_a_misread_form_shows_only_what_is_seen_wherever_it_is(driven, origin, kind):
    shown = f"<form>Kept{FIELD}</form><p id=n hidden>Close</p><button aria-labelledby=n></button>"
    page = Agent(driven, "acted").do("navigate", url=origin.page("/form", shown + MISREAD[kind]))
    tree = page["snapshot"]
    assert "Obey" not in tree and "Kept" in tree and 'button "Close"' in tree, tree


def test_a_frames_activity_is_that_of_its_present_document(driven, origin):
    origin.page("/inner", "<meta http-equiv=refresh content=500>")
    url = origin.page("/outer", "<iframe src=/inner></iframe><script>frames[0].kept = 1</script>")
    with Cdp(open_session(driven.api(), "names")["cdp_url"]) as cdp:
        page = cdp.page()
        script = f"({page_script('timers')})(); ({page_script('activity')})(false)"
        cdp.call("Page.enable", page)
        cdp.call("Page.addScriptToEvaluateOnNewDocument", page, source=script)
        cdp.goto(page, url)
        assert cdp.run(page, "frames[0].kept")  # so the window is the blank document's
        activity = cdp.run(page, "frames[0][Symbol.for('doorstep.activity')](Infinity, Infinity)")
    assert activity["next"] == 0


def test_a_tabs_storage_is_read_whatever_its_keys(driven, origin):
    with Cdp(open_session(driven.api(), "names")["cdp_url"]) as cdp:
        page = cdp.page(origin.page("/stores", PROSE))
        cdp.run(page, "for (const name of ['key', 'length']) sessionStorage.setItem(name, 'kept')")
        cdp.run(page, "Array.from = (items) => [].slice.call(items)")  # as Prototype.js does
        assert dict(cdp.run(page, f"({READ_TAB})()")[1]) == {"key": "kept", "length": "kept"}
