"""`fill` with a secret, in real Chromium."""

import json
import re
import time
from contextlib import nullcontext, suppress
from urllib.parse import parse_qs, quote

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from gateway.browser.passwords.typed import TypedSecrets
from gateway.secrets.totp import TotpKey
from tests.browser.actions.test_actions import trace_of
from tests.browser.agents import PASSWORD, USER, Agent, club
from tests.browser.handover.test_handover import WAYS, plant, spied
from tests.browser.keepsakes import ALL_KEPT, KEEPSAKES
from tests.browser.sessions import ARTICLE, Cdp, chromiums, folder_of
from tests.harness import wait_for

KEY = "JBSWY3DPEHPK3PXP"
BOXES = "".join(f"<input name=d maxlength=1 aria-label=Digit{n}>" for n in range(6))
# "Show" replaces the field, as some frameworks do.
FORM = f"""<title>Form</title><form method=post action=/sent>
<input id=word name=word type=password aria-label=Password>
<table><tr><th>Code<td>{BOXES}
<td>PIN <input type=password aria-label=PIN></table><button>Send</button></form>
<input aria-label=Search value=4>
<button onclick="word.outerHTML = `<input id=word name=word aria-label=Password
  style='caret-color:transparent' value=${{word.value}}>`">Show</button>
<button onclick="said.innerText = document.title = word.value">Say</button>
<a href=# onclick="download = word.value + '.txt';
  href = self.URL.createObjectURL(new Blob(['Yours: ' + word.value]))">Save</a>
<p id=said>{ARTICLE}"""
PACK = """<button onclick="new Response(new Blob([word.value.repeat(9)]).stream()
  .pipeThrough(new CompressionStream('gzip'))).blob().then(file => Object.assign(
  document.createElement('a'), {download: 'a.gz', href: self.URL.createObjectURL(file)}).click())"
  >Pack</button>"""


@pytest.fixture
def gateway(driven, origin, tmp_path):
    (tmp_path / "word").write_text(PASSWORD)
    (tmp_path / "key").write_text(KEY)
    (tmp_path / "pin").write_text("zq73")
    own = {"hosts": f"{origin.host}:{origin.port}", "file": str(tmp_path / "word")}
    secrets = [
        own | {"fill": "word"},
        own | {"fill": "pin", "file": str(tmp_path / "pin")},
        own | {"fill": "theirs", "agents": ["another"]},
        own | {"fill": "code", "kind": "totp", "file": str(tmp_path / "key")},
    ]
    driven.write_policy({"secrets": secrets})
    return driven


def entry(agent, field, secret):
    return {"ref": agent.ref(f'textbox "{field}"'), "secret": secret}


def test_a_secret_is_typed_only_into_its_own_sites_field(gateway, origin):
    agent, own = Agent(gateway, "passwords"), origin.page("/form", FORM)
    origin.robots("User-agent: *\nDisallow: /private")
    assert agent.refused("navigate", url=origin.url("/private"))["outcome"] == "robots"
    assert "code (totp), pin (password), word (password)." in agent.do("navigate", url=own)["note"]
    for field, secret, reason in (
        ("Search", "word", "wrong_field"),
        ("Password", "theirs", "no_secret"),
        ("Digit0", "word", "wrong_field"),
    ):
        assert agent.refused("fill", fields=[entry(agent, field, secret)])["reason"] == reason
    other = origin.url("/form", host=f"www.{origin.host}")
    for url in (
        other,
        origin.url("/form", scheme="http"),
        origin.page("/outer", f"<iframe src={other}></iframe>{ARTICLE}"),
        origin.page("/around", f"<iframe src={own}></iframe>{ARTICLE}", host="around.test"),
    ):
        agent.do("navigate", url=url)
        fields = [{"ref": agent.ref('textbox "Search"'), "value": "touched"}]
        refusal = agent.refused("fill", fields=[*fields, entry(agent, "Password", "word")])
        assert refusal["reason"] == "secret_withheld"
        assert "touched" not in agent.do("snapshot")["snapshot"]
    assert not any("Authorization" in seen.headers for seen in origin.seen)


def test_an_archive_that_the_page_makes_of_it_is_not_kept(gateway, origin):
    agent = Agent(gateway, "passwords")
    agent.do("navigate", url=origin.page("/form", FORM + PACK))
    agent.do("fill", fields=[entry(agent, "Password", "word")])
    said = [agent.do("click", ref=agent.ref('button "Pack"'))]

    def failed():
        said.append(agent.do("snapshot"))
        return "A download failed" in str(said)

    wait_for(failed, "the download's end")
    assert "a.gz" not in agent.api.get(f"/v1/sessions/{agent.id}/files").text
    agent.delete()


def test_no_action_reads_it_back_and_nothing_records_it(gateway, origin):
    agent = Agent(gateway, "passwords")
    gateway.operator.post(f"/api/sessions/{agent.id}/trace", json={"on": True})
    origin.page("/sent", f"<title>Sent</title><input aria-label=Count value=4>{ARTICLE}")
    said = [agent.do("navigate", url=origin.page("/form", FORM))]
    began, fields = time.time(), [entry(agent, "Password", "word"), entry(agent, "Digit0", "code")]
    fields.append(entry(agent, "PIN", "pin"))
    said += [agent.do("fill", fields=fields), agent.do("click", ref=agent.ref('button "Show"'))]
    word = agent.ref('textbox "Password"')
    for action, given in (
        ("press", {"key": "Backspace", "ref": word}),
        ("press", {"key": "Control+c"}),
        ("type", {"ref": agent.ref('textbox "Search"'), "text": "a", "slowly": True}),
        ("click", {"ref": word, "button": "middle"}),
    ):
        assert agent.refused(action, **given)["reason"] == "secret_in_page"
    with pytest.raises(InvalidStatus, match="409"):
        Cdp(agent.session["cdp_url"])

    picture = agent.do("screenshot", ref=word)["image"]
    agent.do("type", ref=word, text="x" * len(PASSWORD))
    agent.do("click", ref=agent.ref("paragraph"))
    assert agent.do("screenshot", ref=word)["image"] == picture  # dots, whatever the letters

    agent.do("navigate", url=origin.url("/form"))
    agent.do("fill", fields=[entry(agent, "Password", "word"), entry(agent, "Digit0", "code")])
    said.append(agent.do("click", ref=agent.ref('link "Save"')))
    name = (agent.do("wait") if agent.page["pending"] else agent.page)["download"]
    saved = agent.api.get(f"/v1/sessions/{agent.id}/files/{name}").text
    assert (name, saved) == ("*" * len(PASSWORD) + ".txt", "Yours: " + "*" * len(PASSWORD))
    said.append(agent.do("click", ref=agent.ref('button "Say"')))
    assert agent.page["title"] == "*" * len(PASSWORD)
    assert agent.refused("screenshot")["reason"] == "secret_in_page"
    agent.do("snapshot")
    said.append(agent.do("click", ref=agent.ref('button "Send"')))
    sent = parse_qs(origin.requests("/sent")[0].body.decode())
    codes = {TotpKey.parse(KEY).code(at) for at in range(int(began), int(time.time()) + 1)}
    assert sent["word"] == [PASSWORD] and "".join(sent["d"]) in codes
    assert not agent.do("press", key="End")["dialog"]  # the keys work again
    assert agent.refused("press", key="Control+z+a+c")["reason"] == "secret_in_page"

    trace = trace_of(gateway, agent)
    assert b"/form" in trace[".network"]
    records = json.dumps([said, gateway.decisions(), gateway.output]).encode()
    for value in (PASSWORD, KEY, "zq73", " ".join(sent["d"])):
        assert value.encode() not in records + b"".join(trace.values())
    agent.delete()  # or the next tests would be traced too


def test_a_framed_sign_in_has_its_storage_set_aside_too(gateway, origin, tmp_path):
    """Its own site frames another, which frames the form. So each has a separate storage."""
    own = {"hosts": origin.host, "file": str(tmp_path / "word"), "fill": "word"}
    gateway.write_policy({"secrets": [own | {"origins": [origin.url("", "around.test")]}]})
    plants = """<p id=kept></p><script>kept.innerText = localStorage.a ?? "Nothing";
    if (location.hash) localStorage.a = "Planted"</script>"""
    url = origin.page("/inner", f"<input type=password aria-label=Password>{plants}{KEEPSAKES}")
    for host in ("around.test", origin.host):
        frame = f"<script>document.write(`<iframe src={url}${{location.hash}}>`)</script>"
        url = origin.page(f"/{host}", plants + frame, host=host)
    agent = Agent(gateway, "passwords")
    with Cdp(agent.session["cdp_url"]):
        agent.do("navigate", url=f"{url}#keep")
        agent.sees(ALL_KEPT)
    agent.do("navigate", url=url)
    assert agent.sees(ALL_KEPT)["snapshot"].count("Planted") == 3
    refusal = agent.refused("fill", fields=[entry(agent, "Password", "word")])
    assert refusal["reason"] == "browser_restarted"
    assert agent.sees("No keepsakes")["snapshot"].count("Nothing") == 3
    assert "********" in agent.do("fill", fields=[entry(agent, "Password", "word")])["snapshot"]
    for _ in range(2):  # it returns once the filled field has gone
        agent.do("navigate", url=url)
    assert agent.sees(ALL_KEPT)["snapshot"].count("Planted") == 3


def test_a_cdp_client_and_a_secret_never_share_a_browser(gateway, origin):
    club(origin)
    agent = Agent(gateway, "passwords")
    with plant(agent, origin) as cdp:
        agent.do("navigate", url=origin.url("/members"))
        refusal = agent.refused("fill", fields=[entry(agent, "Password", "word")])
        assert refusal["reason"] == "browser_restarted" and "restarting" in cdp.closed()
    assert agent.do("snapshot")["url"] == origin.url("/login?next=members")
    user = {"ref": agent.ref('textbox "Username"'), "value": USER}
    agent.do("fill", fields=[user, entry(agent, "Password", "word")])
    assert agent.do("click", ref=agent.ref('button "Sign in"'))["title"] == "Members"
    assert spied(origin) == {f"{way}=probe" for way in WAYS}

    # A form that is sent by GET leaves the value in the address and the history.
    by_get = "<form action=/members><input type=password name=p aria-label=Password></form>"
    agent.do("navigate", url=origin.page("/get", by_get + ARTICLE))
    refusal = agent.refused("fill", fields=[entry(agent, "Password", "word")])
    assert refusal["reason"] == "browser_restarted"  # the planted storage had come back
    agent.do("snapshot")
    agent.do("fill", fields=[entry(agent, "Password", "word")])
    assert agent.do("press", key="Enter")["url"].endswith("?p=" + "*" * len(PASSWORD))
    with Cdp(agent.session["cdp_url"]) as cdp:
        tabs = [
            each for each in cdp.call("Target.getTargets")["targetInfos"] if each["type"] == "page"
        ]
        assert [tab["url"] for tab in tabs] == [origin.url("/get")]
        assert cdp.title(origin.url("/members")) == "Members"
    assert quote(PASSWORD) not in (folder_of(gateway, agent.session) / "page.json").read_text()


CART = """<p id=said></p><script>
const opening = indexedDB.open("shop");
opening.onupgradeneeded = () => opening.result.createObjectStore("kept");
opening.onsuccess = () => {
  const store = opening.result.transaction("kept", "readwrite").objectStore("kept");
  const [name, value] = location.search.slice(1).split("=");
  if (value) store.put(localStorage[name] = value, name);
  store.getAll().onsuccess = ({ target }) =>
    said.innerText = `Has ${localStorage.cart} ${localStorage.user}, ${target.result.join(" ")}.`;
};</script>"""


def test_a_sites_storage_is_only_set_aside_while_the_agent_signs_in(gateway, origin):
    agent, cart = Agent(gateway, "cart"), origin.page("/cart", CART + KEEPSAKES + ARTICLE)

    def step(path, field, onward):
        form = f"<form method=post action={onward}>{field}<button>Send</button></form>"
        return origin.page(path, form + CART + ARTICLE)

    step("/second", "<input aria-label=Code>", "/cart?user=new")
    first = step("/first", "<input type=password aria-label=Password>", "/second")
    agent.do("navigate", url=f"{cart}?cart=boots#keep")
    agent.sees(ALL_KEPT)
    for url in (f"{cart}?user=old", first):
        agent.do("navigate", url=url)
        agent.sees("Has boots")
    (folder_of(gateway, agent.session) / "unscripted").unlink()  # as in a session of the release
    refusal = agent.refused("fill", fields=[entry(agent, "Password", "word")])
    assert refusal["reason"] == "browser_restarted"
    for field, secret in (("Password", "word"), ("Code", "code")):
        agent.sees("Has undefined undefined, .")
        agent.do("fill", fields=[entry(agent, field, secret)])
        agent.do("click", ref=agent.ref('button "Send"'))
    agent.sees("new")
    assert not agent.do("navigate", url=cart)["tabs"]
    agent.sees("Has boots new, boots new.")
    agent.sees(ALL_KEPT)

    # It may be the agent's own, so it goes again before the next secret, until a client comes.
    agent.do("navigate", url=first)
    refusal = agent.refused("fill", fields=[entry(agent, "Password", "word")])
    assert refusal["reason"] == "browser_restarted"
    with Cdp(agent.session["cdp_url"]) as cdp:
        assert cdp.run(cdp.page(cart), "localStorage.cart") == "boots"
    agent.delete()


# As localForage does, it adds each store in a version of its own.
GROWING = """<p id=said></p><script>
const opened = (version, name) => new Promise((resolve) => Object.assign(
  indexedDB.open("grown", version), {
    onupgradeneeded: ({target}) => name && target.result.createObjectStore(name).put(name, 0),
    onsuccess: ({target}) => resolve(target.result),
  }));
opened().then(async (db) => {
  const [name, holds] = location.search.slice(1).split("=");
  if (name) db = (db.close(), await opened(db.version + 1, name));
  db.onversionchange = () => holds || db.close();
  self.kept = db;
  said.innerText = `Stores: ${[...db.objectStoreNames]}.`;
});</script>"""


@pytest.mark.parametrize("holds", ["", "open"])
def test_storage_returns_to_a_database_that_the_site_has_made_anew(gateway, origin, holds):
    agent, grown = Agent(gateway, f"grown{holds}"), origin.page("/grown", GROWING + ARTICLE)
    agent.do("navigate", url=f"{grown}?cart")
    agent.sees("Stores: cart.")
    form = "<form action=/grown method=post><input type=password aria-label=Password>"
    sign_in = origin.page("/in", form + ARTICLE)
    agent.do("navigate", url=sign_in)
    (folder_of(gateway, agent.session) / "unscripted").unlink()
    agent.refused("fill", fields=[entry(agent, "Password", "word")])
    agent.do("navigate", url=f"{grown}?user={holds}")
    agent.sees("Stores: user.")
    origin.page("/grown", GROWING + form + ARTICLE)
    agent.do("navigate", url=grown + f"?={holds}")
    agent.do("fill", fields=[entry(agent, "Password", "word")])
    agent.do("navigate", url=grown + f"?={holds}")
    agent.sees("Stores: user.")
    # If the page would not let go, it returns in the browser's next run, which a client starts.
    with Cdp(agent.session["cdp_url"]) if holds else nullcontext():
        agent.do("navigate", url=grown)
    agent.sees("Stores: cart,user.")
    agent.delete()


def test_a_kill_just_after_the_storage_has_returned_loses_none_of_it(gateway, origin):
    agent, cart = Agent(gateway, "killed"), origin.page("/cart", CART + ARTICLE)
    form = "<form action=/cart method=post><input type=password aria-label=Password>"
    agent.do("navigate", url=origin.page("/in", form + CART + ARTICLE) + "?cart=boots")
    agent.sees("Has boots undefined, boots.")
    agent.do("navigate", url=origin.url("/in"))
    folder = folder_of(gateway, agent.session)
    (folder / "unscripted").unlink()
    agent.refused("fill", fields=[entry(agent, "Password", "word")])
    agent.sees("Has undefined undefined, .")
    agent.do("fill", fields=[entry(agent, "Password", "word")])
    agent.do("press", key="Enter")
    browser = chromiums(folder)[0]
    agent.do("navigate", url=cart)
    agent.sees("Has boots undefined, boots.")
    for process in (*browser.children(recursive=True), browser):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for(lambda: agent.status()["state"] != "running")
    agent.do("navigate", url=cart)
    assert "Has boots undefined, boots." in agent.sees("Has ")["snapshot"]
    agent.delete()


def test_neither_going_back_nor_fetch_shows_what_was_typed(gateway, origin):
    agent = Agent(gateway, "back")
    keeps = "<script>addEventListener('submit', () => localStorage.last = word.value)</script>"
    origin.page("/sent", f"<script>document.write('Saved ' + localStorage.last)</script>{ARTICLE}")
    agent.do("navigate", url=origin.page("/form", FORM + keeps))
    agent.do("fill", fields=[entry(agent, "Password", "word"), entry(agent, "Digit0", "code")])
    agent.do("click", ref=agent.ref('button "Send"'))
    asked = {"url": origin.url("/sent"), "session": "back", "whole_page": True, "format": "text"}
    text = agent.api.post("/v1/fetch", json=asked).json()["text"]
    restored = re.findall(r'"Digit\d".*: "(\d)"', agent.do("back")["snapshot"])
    assert (restored, "Saved" in text, PASSWORD in text) == ([], True, False)

    state = {"origins": [{"origin": origin.url("")}]}  # no field holds it now
    agent.api.post("/v1/sessions", json={"name": "back", "storage_state": state}).raise_for_status()
    agent.delete()


@pytest.mark.parametrize(("start", "code"), [(b"text", b"******"), (b"\0bin", b"492817")])
def test_a_file_is_masked_across_its_pieces_and_a_binary_one_keeps_its_digits(
    tmp_path, start, code
):
    typed, path = TypedSecrets(), tmp_path / "file"
    for value in (PASSWORD, "492817"):
        typed.add(None, "https://a.test", value)
    before = start.ljust(2**18 - 5)
    path.write_bytes(before + PASSWORD.encode() + b" 492817")
    typed.hide_in_file(path)
    assert path.read_bytes() == before + b"*" * len(PASSWORD) + b" " + code
