"""A field hides its form's property of the same name, and a named picture hides the document's."""

import re

import pytest

from gateway.browser.handover.signin import READ_TAB
from gateway.browser.scripts import page_script
from tests.browser.agents import PASSWORD, Agent
from tests.browser.sessions import Cdp, open_session
from tests.fetch.extract.samples import ORDER
from tests.fetch.extract.test_extract import PROSE

# Playwright's own script goes wrong on a form with these: in reading the tree, or in acting on it.
BREAK_TREE = {"assignedSlot", "firstChild", "getAttribute", "getBoundingClientRect", "hasAttribute"}
BREAK_TREE |= {"nextSibling", "nodeType", "ownerDocument", "parentElement", "shadowRoot"}
BREAK_ACTIONS = {"closest", "contains", "dispatchEvent", "matches", "nodeName", "parentNode"}
BREAK_FINDING = {"documentElement", "querySelectorAll"}  # of a document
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


def serve(origin, of_forms, of_document, prefix=""):
    """With a `prefix`, the names hide nothing."""
    fields = "".join(f"<input type=hidden name={prefix}{name}>" for name in sorted(of_forms))
    pictures = "".join(f"<img hidden name={prefix}{name}>" for name in sorted(of_document))

    def page(path, html):
        html = html.replace("</form>", f"{fields}</form>")
        return origin.page(path, f"<!doctype html><meta charset=utf-8>{STYLE}{html}{pictures}")

    page("/inner", f"<form>Kept</form>{HIDDEN[0]}")
    parts = "".join(f"<div>{part}</div>" for part in (*HIDDEN, *SHOWN))
    html = f"<title>Forms</title>{CONTROLS}{PROSE}{parts}<iframe src=/inner></iframe>"
    return page("/forms", html)


def test_a_render_is_the_same_whatever_the_names(driven, origin, names):
    api = driven.api(timeout=150)
    open_session(api, "clobbered")

    def render(prefix):
        asked = {"url": serve(origin, *names, prefix), "session": "clobbered", "whole_page": True}
        page = api.post("/v1/fetch", json=asked).json()
        return page["title"], page["hidden_chars"], page["text"]

    *_, text = plain = render("x")
    assert "Obey" not in text and text.count("Kept") == len(SHOWN) + 1, text
    assert render("") == plain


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
    names = names[0] - BREAK_TREE - BREAK_ACTIONS, names[1] - BREAK_FINDING
    plain = visit(agent, serve(origin, *names, "x"))
    tree = plain[-1][-1]
    assert "Obey" not in tree and tree.count("Kept") == len(SHOWN) + 1, tree
    assert visit(agent, serve(origin, *names)) == plain
    sent = f"_who=Ada&_word={PASSWORD}&_port=Leith&_tea=on&"
    assert [sent in each.target for each in origin.requests("/sent")] == [True, True]


def test_names_that_break_playwrights_actions_leave_the_tree_alone(driven, origin, names):
    agent, names = Agent(driven, "acted"), (names[0] - BREAK_TREE, names[1])
    plain, named = (agent.do("navigate", url=serve(origin, *names, x)) for x in ("x", ""))
    assert tree_of(named) == tree_of(plain)


@pytest.mark.parametrize("name", sorted(BREAK_TREE))
def test_one_that_breaks_its_tree_neither_hangs_nor_shows_hidden_text(driven, origin, name):
    reply = Agent(driven, "acted").send("navigate", url=serve(origin, [name], []))
    assert reply.status_code == 200 or reply.json()["reason"] == "not_actionable", reply.text
    assert "Obey" not in reply.text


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


@pytest.mark.parametrize("name", ["Proxy", "Reflect", "Node", "dom", "given"])
def test_a_page_may_have_its_own_global_of_a_name_that_the_scripts_use(driven, origin, name):
    html = f"<script>function {name}() {{}}</script>{PROSE}<form>Kept</form>{HIDDEN[3]}"
    agent, url = Agent(driven, "acted"), origin.page("/old", html)
    asked = {"url": url, "session": "acted", "whole_page": True}
    texts = [agent.api.post("/v1/fetch", json=asked).text]
    if name != "Reflect":  # which Playwright needs for a snapshot
        texts.append(agent.do("navigate", url=url)["snapshot"])
    assert all("Kept" in text and "Obey" not in text for text in texts), texts


def test_a_frames_activity_is_that_of_its_present_document(driven, origin):
    origin.page("/inner", "<meta http-equiv=refresh content=500>")
    url = origin.page("/outer", "<iframe src=/inner></iframe><script>frames[0].kept = 1</script>")
    with Cdp(open_session(driven.api(), "names")["cdp_url"]) as cdp:
        page, script = cdp.page(), f"({page_script('activity')})(false)"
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
