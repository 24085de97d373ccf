"""A page may replace JavaScript's built-ins, as old sites and libraries do."""

import pytest

from tests.browser.actions.test_actions import trace_of
from tests.browser.agents import PASSWORD, Agent, Person
from tests.browser.sessions import Cdp
from tests.browser.test_clobbering import CONTROLS, HIDDEN, SHOWN, STYLE, visit
from tests.fetch.extract.test_extract import PROSE
from tests.harness import wait_for

REPLACED = {
    "globals": """{
      const all = window, names = Object.getOwnPropertyNames(all);
      for (const name of names) if (!/^(location|on.*|Element|setTimeout)$/.test(name)) {
        try { all[name] = function () {}; } catch {}
      }
    }""",
    "declared": "function Map() {} function Symbol() {} class Promise {} let Reflect, JSON, Proxy;",
    "prototypes": """
      Array.from = () => [];
      Array.prototype.toJSON = Object.prototype.toJSON = () => "mine";
      Object.prototype.get = Object.prototype.extend = () => {};
      for (const {prototype} of [Array, Map, Set, String, Promise, Function]) {
        for (const name of "map reduce some filter get set has trim then bind apply".split(" ")) {
          prototype[name] = null;
        }
      }""",
    "lies": """
      const plain = getComputedStyle(document.documentElement);
      getComputedStyle = () => plain;
      Object.defineProperty(HTMLInputElement.prototype, "type", {get: () => "text"});""",
}
PARTS = "".join(f"<div>{part}</div>" for part in (*HIDDEN, *SHOWN))
LATER = """<button onclick="setTimeout(() => { this.textContent = 'Done'; }, 600)">Go</button>"""


def serve(origin, script, body=f"{CONTROLS}{PROSE}{PARTS}"):
    head = f"<!doctype html><meta charset=utf-8><title>Old</title>{STYLE}<script>{script}</script>"
    return origin.page("/old", head + body)


@pytest.mark.parametrize("kind", REPLACED)
def test_a_snapshot_and_a_render_are_true(driven, origin, kind):
    agent, url = Agent(driven, "old"), serve(origin, REPLACED[kind])
    asked = {"url": url, "session": "old", "whole_page": True}
    rendered = agent.api.post("/v1/fetch", json=asked).json()["text"]
    for text in (rendered, agent.do("navigate", url=url)["snapshot"]):
        assert text.count("Kept") == len(SHOWN) and "Step 1" in text and "Obey" not in text, text
    typed = agent.do("type", ref=agent.ref('textbox "Word"'), text=kind * 2)
    assert kind * 2 not in typed["snapshot"]


def test_the_actions_are_the_same(driven, origin, tmp_path):
    (tmp_path / "word").write_text(PASSWORD)
    secret = {"fill": "word", "hosts": f"{origin.host}:{origin.port}"}
    driven.write_policy({"secrets": [secret | {"file": str(tmp_path / "word")}]})
    origin.page("/sent", PROSE)
    agent, body = Agent(driven, "old-typed"), CONTROLS + PROSE
    script = REPLACED["lies"] + REPLACED["prototypes"] + REPLACED["globals"]
    assert visit(agent, serve(origin, script, body)) == visit(agent, serve(origin, "", body))
    sent = f"/sent?_who=Ada&_word={PASSWORD}&_port=Leith&_tea=on"
    assert [each.target for each in origin.requests("/sent")] == [sent, sent]
    agent.delete()


def test_the_pages_timers_still_run_and_are_waited_for(driven, origin):
    agent = Agent(driven, "old")
    script = REPLACED["prototypes"] + REPLACED["globals"]
    agent.do("navigate", url=serve(origin, script, LATER + PROSE))
    assert 'button "Done"' in agent.do("click", ref=agent.ref('button "Go"'))["snapshot"]


def test_a_page_that_was_open_before_is_read_and_keeps_its_timers(driven, origin):
    agent = Agent(driven, "old-open")
    with Cdp(agent.session["cdp_url"]) as cdp:
        lazy = "<iframe loading=lazy sandbox src=/none style='margin-top:30000px'></iframe>"
        cdp.page(serve(origin, REPLACED["globals"], LATER + PROSE + lazy))
    agent.do("snapshot")
    agent.do("click", ref=agent.ref('button "Go"'))
    agent.sees("Done")
    agent.delete()


@pytest.mark.parametrize("name", ["CustomEvent", "Date", "Reflect"])
def test_so_does_one_that_replaced_a_single_name_and_it_meets_no_error(driven, origin, name):
    agent = Agent(driven, "old-open")
    script = f"onerror = () => document.title = 'Error'; {name} = function () {{}}"
    with Cdp(agent.session["cdp_url"]) as cdp:
        cdp.page(serve(origin, script, LATER + PROSE))
    agent.do("snapshot")
    agent.do("click", ref=agent.ref('button "Go"'))
    assert agent.sees("Done")["title"] == "Old"
    agent.delete()


def test_a_trace_has_the_page_with_its_form_frame_and_added_rules(driven, origin):
    agent = Agent(driven, "old")
    driven.operator.post(f"/api/sessions/{agent.id}/trace", json={"on": True}).raise_for_status()
    script = f"document.styleSheets[0].insertRule('.added {{top: 0}}'); {REPLACED['declared']}"
    body = "<input form=f name=nextSibling><form id=f><q>Fee</q></form><iframe srcdoc=Hi></iframe>"
    agent.do("navigate", url=serve(origin, script, body + PROSE))
    agent.do("snapshot")
    wanted = (b'["Q",{},"Fee"]', b".added {", b'"src":"/snapshot/frame@')
    wait_for(lambda: all(map(trace_of(driven, agent)[".trace"].count, wanted)), "the trace")
    agent.delete()


def test_a_page_whose_scripts_are_off_is_read_and_takes_a_secret(driven, origin, tmp_path):
    (tmp_path / "word").write_text(PASSWORD)
    secret = {"fill": "word", "hosts": f"{origin.host}:{origin.port}"}
    driven.write_policy({"secrets": [secret | {"file": str(tmp_path / "word")}]})
    origin.page("/sent", PROSE)
    form = "<form action=/sent><input type=password name=word aria-label=Word><button>Send</button>"
    html = f"{form}</form><p style='height:3000px'>Kept</p>{PROSE}"
    policy = {"Content-Security-Policy": "sandbox allow-forms"}
    agent, url = Agent(driven, "scriptless"), origin.page("/off", html, headers=policy)
    asked = {"url": url, "session": "scriptless", "whole_page": True}
    assert "Kept" in agent.api.post("/v1/fetch", json=asked).json()["text"]
    agent.do("navigate", url=url)
    agent.do("fill", fields=[{"ref": agent.ref('textbox "Word"'), "secret": "word"}])
    agent.do("click", ref=agent.ref('button "Send"'))
    assert [each.target for each in origin.requests("/sent")] == [f"/sent?word={PASSWORD}"]
    agent.delete()


CUSTOM = """<p id=out>Untouched</p><p id=host></p><x-word type=password value=swordfish></x-word>
<script>customElements.define("x-box", class extends HTMLElement {
  checked = true;
  connectedCallback() { this.onclick = () => out.append(` ${this.checked = !this.checked}`); }
});
host.attachShadow({mode: "open"}).innerHTML = "<x-box role=checkbox>Tea</x-box>";</script>"""


def test_a_custom_checkbox_may_keep_its_state_in_a_property(driven, origin):
    agent = Agent(driven, "old")
    agent.do("navigate", url=origin.page("/custom", CUSTOM + PROSE))
    for value in ("true", "false", "false", "true"):
        agent.do("fill", fields=[{"ref": agent.ref('checkbox "Tea"'), "value": value}])
    assert '"Untouched false true"' in agent.page["snapshot"]


def test_a_custom_password_fields_value_is_not_in_the_markup(driven, origin):
    agent, url = Agent(driven, "old"), origin.page("/custom", CUSTOM + PROSE)
    markup = agent.api.post("/v1/fetch", json={"url": url, "session": "old", "format": "html"}).text
    assert "<x-word" in markup and "swordfish" not in markup


KEYS = """const {subtle} = self.crypto, word = new Uint8Array(16), Real = Promise;
for (const name of ["Blob", "Map", "Object", "Promise", "Proxy", "Reflect", "Uint8Array"]) {
  self[name] = function () {};
}
({}).__proto__.get = () => {};
const make = () => Real.all([
  subtle.generateKey({name: "AES-GCM", length: 256}, false, ["encrypt"]),
  subtle.importKey("raw", word, "HKDF", false, ["deriveBits"]),
]);"""
KEEPS_KEYS = """<script src=/keys.js></script><script>const crypto = "coins";</script>
<script type=module>
const done = (it, name = "onsuccess") => new Real((then) => { it[name] = then; });
const opening = indexedDB.open("app");
opening.onupgradeneeded = () => opening.result.createObjectStore("all");
await done(opening);
const store = () => opening.result.transaction("all", "readwrite").objectStore("all");
if (location.hash) {
  const {data} = await done(new Worker("/worker.js"), "onmessage");
  const keys = [...data, ...await make().catch(() => [])];
  await done(store().put(keys, 1).transaction, "oncomplete");
  location = "/made";
} else {
  const keys = (await done(store().get(1))).target.result ?? [];
  document.body.append(`Has ${keys.map((key) => key.extractable ? "open" : "locked")}.`);
}</script>"""


def test_a_hand_over_keeps_such_a_pages_keys_locked(driven, origin):
    origin.page("/keys.js", KEYS, type="text/javascript")
    worker = f"{KEYS} make().catch(() => []).then(postMessage)".replace("16", "32")
    origin.page("/worker.js", worker, type="text/javascript")
    for path in ("/start", "/made"):
        origin.page(path, PROSE)
    agent, url = Agent(driven, "old-keys"), origin.page("/app", PROSE + KEEPS_KEYS)
    ticket, person = agent.do("handover", url=origin.url("/start")), Person(driven, agent.id)
    person.sees(lambda view: view["path"] == "/start")
    person.send({"type": "go", "url": f"{url}#make"})  # the first page opens for the agent too
    person.sees(lambda view: view["path"] == "/made")
    person.decide(ticket, "approve")
    agent.do("navigate", url=url)
    assert "Has locked,locked,locked,locked." in agent.sees("Has ")["snapshot"]
    agent.delete()
