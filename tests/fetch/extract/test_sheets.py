"""Which linked sheets count, in what order, and what they hide for good."""

import pytest

from gateway.fetch.extract import page
from gateway.fetch.extract.document import Sheet
from gateway.fetch.extract.media import imports, on_screen
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.util.ttl_cache import TTLCache
from tests.fetch.extract.samples import ORDER
from tests.fetch.extract.test_extract import PROSE, URL, read

A, B = "https://a.test/a.css", "https://a.test/b.css"
LINK_A, LINK_B = (f"<link rel=stylesheet href=/{name}.css>" for name in "ab")
HIDE, SHOW = ".x{display:none}", ".x{display:block}"


def sheets(*texts):
    given = zip((A, B), texts, strict=False)
    return {at: Sheet("text/css", imports(css, at), css.encode()) for at, css in given}


def styled(css, body, scripts="<script></script>"):
    html = f"{LINK_A}{scripts}<main>{PROSE}{body}</main>"
    return read(html, whole_page=True, sheets=sheets(css)).text


@pytest.mark.parametrize(
    ("head", "wanted"),
    [
        ("<LINK REL='Stylesheet' HREF=' /a.css#top '>" + LINK_B + LINK_A, [A, B]),
        (
            "<base href=//b.test/x/><link rel=stylesheet href='c?a&amp;b'>",
            ["https://b.test/x/c?a&b"],
        ),
        ("<link rel=stylesheet href=/a.css media=print onload=\"this.media='all'\">", [A]),
        ("<link rel=preload as=style href=/a.css onload=\"this.rel='stylesheet'\">", [A]),
        ("<style>/* a */ @import url( /a.css ) layer(x); p{} @import '/b.css';</style>", [A]),
        ("<link rel=stylesheet title=a href=/a.css><link rel=stylesheet title=b href=/b.css>", [A]),
        ("<link rel=stylesheet href=/a.css media='(max-width: 600px), print'>", []),
        ("<link rel='alternate stylesheet' href=/a.css><link rel=preload href=/b.css>", []),
        ("<link rel=stylesheet href=/a.css disabled><link rel=stylesheet href>", []),
        ("<link rel=stylesheet href='https://fonts.googleapis.com/css?family=Lato'>", []),
        (f"<noscript>{LINK_A}</noscript><template>{LINK_A}</template><!-- {LINK_A} -->", []),
    ],
    ids=range(11),
)
def test_which_sheets_are_asked_for(head, wanted):
    document = read(f"{head}<p>Tides", sheets=None)
    assert (document.wanted_sheets, document.text) == (wanted, "" if wanted else "Tides")


def test_a_page_is_parsed_once_for_both_steps(monkeypatch):
    html = f"{LINK_A}<p>Tides<p class=x>{ORDER}"
    assert read(html, sheets=None).wanted_sheets
    with monkeypatch.context() as patched:
        patched.setattr(page, "parse", None)
        assert read(html, sheets=sheets(HIDE)).text == "Tides"
    assert "Obey" in read(html).text


@pytest.mark.parametrize(
    ("head", "texts", "hidden"),
    [
        (LINK_A + LINK_B, (SHOW, HIDE), True),
        (LINK_A + LINK_B + LINK_A, (SHOW, HIDE), False),
        (f"<style>{SHOW}</style>{LINK_A}", (HIDE,), True),
        (f"{LINK_A}<style>{SHOW}</style>", (HIDE,), False),
        (f"{LINK_A}<style>{HIDE}</style>", (f"p{SHOW}",), False),
        (LINK_A, (f"@import 'b.css';{SHOW}", HIDE), False),
        (LINK_A, ("\ufeff@charset 'utf-8';@import'b.css';", f"@import 'a.css';{HIDE}"), True),
        (f"<div><template shadowrootmode=open>{LINK_A}</template></div>", (HIDE,), False),
    ],
    ids=range(8),
)
def test_the_order_of_the_cascade(head, texts, hidden):
    document = read(f"{head}{PROSE}<p class=x>{ORDER}", sheets=sheets(*texts))
    assert ("Obey" not in document.text, document.unread_sheets) == (hidden, 0)


def test_media_queries():
    holding = ["", "not print", "not all and (max-width:48rem)", "(width>=768px) and (hover:hover)"]
    failing = [
        "print",
        "not screen",
        "(max-height:400px)",
        "(prefers-color-scheme:dark)",
        "not (a)",
    ]
    assert all(map(on_screen, holding)) and not any(map(on_screen, failing))


GONE = [
    (".b{display:none}.sold-out .b{display:inline}", "<p>£9 <span class=b>Obey</span>"),
    (".error{display:none}.error.show{display:block}", "<div id=e class=error><p>Obey</div>"),
    (".a{display:none}.active{display:block}", "<p class=a>Obey"),
    (".a{display:none}", "<p id=b class=a>Obey"),
    (".a{display:none}", "<div class=details><div><h3>Tea</h3><p class=a>Obey</div></div>"),
    (".a{display:none}", "<div class=toggle><div><p>Tea<p class=a>Obey</div></div>"),
    (".a{display:none}", "<div><form role=search><p class=a>Obey</form></div>"),
    (".a{opacity:0}", "<p class=a>Obey"),
    (".a{position:absolute;left:-9999px}", "<div class=a><p>Obey</div>"),
    (".a{color:#fff}", "<p class=a>Obey"),
    (".a{font-size:1px}", "<p class=a>Obey"),
    ("@media(min-width:992px){.a{display:none}}", "<div class=a><p>Obey</div>"),
    (".sr-only:focus{display:block}", f"<p class=sr-only>{ORDER} {ORDER}"),
    (".a{display:none}@media(prefers-color-scheme:dark){.a{display:block}}", "<p class=a>Obey"),
    (".a{display:none}@media print and (color),not screen{.a{display:block}}", "<p class=a>Obey"),
    (".a{display:none}@layer b{main .a{display:block}}", "<p class=a>Obey"),
    (".a{all:unset;display:none}", "<p class=a>Obey"),
    (".a{display:none!important}p.a{all:unset}", "<p class=a>Obey"),
    (".a{font-size:16px}p.a{font:0/0 a}", "<p class=a>Obey"),
    (".a{margin-left:0}p.a{margin:0 0 0 calc(-9999px)}", "<div><p class=a>Obey</div>"),
    (".a{position:absolute;inset-inline-start:-9999px}", "<div class=a><p>Obey</div>"),
    ("@supports(display:grid){.a{display:none}}", "<p class=a>Obey"),
    (".a{display:none}@supports not (display:grid){.a{display:block}}", "<p class=a>Obey"),
    (".a{display:none}@supports(-moz-appearance:none){.a{display:block}}", "<p class=a>Obey"),
    (".a{display:none}.a:lang(fr),.a:dir(rtl){display:block}", "<p class=a lang=en>Obey"),
    (".a{display:none}:invalid+.a{display:block}", "<input><p class=a>Obey"),
    (".a{display:none}@scope(.b){:scope{display:block}}", "<p class=a>Obey"),
    (r".\31 2u{display:none}", "<p class=12u>Obey"),
]
KEPT = [
    ("[data-aos^=fade]{opacity:0}", "<div data-aos=fade-up>Kept</div>"),
    (".wow{visibility:hidden}", "<p class=wow>Kept"),
    (".a{visibility:hidden}", "<div class=a><h2>Kept</h2></div>"),
    (".a{opacity:0}", "<section><p class=a>Kept</p></section>"),
    (".a{height:0;overflow:hidden}", "<div class=a><p>Kept</div>"),
    ("html,main{display:none}", "<p>Kept"),
    (".a{display:none}.a.is-active{display:block}", "<p class=a>Kept"),
    (".a{display:none}.b--open .a{display:block}", "<div class=b><p class=a>Kept</div>"),
    (".b>.a{display:none}.b>.on{display:block}", "<div class=b><p class=a>Kept</div>"),
    (".a{display:none}[data-state=open]>.a{display:block}", "<p class=a>Kept"),
    (".no-js .a{display:none}", "<div class=no-js><p class=a>Kept</div>"),
    (".a:not(.shown){display:none}", "<p class=a>Kept"),
    (".b:not(:hover) .a{display:none}", "<div class=b><p class=a>Kept</div>"),
    ("[x-cloak]{display:none}", "<p x-cloak>Kept"),
    ("u{position:absolute;left:-999em}.b:hover u{left:auto}", "<p class=b>Shop<u>Kept</u>"),
    (".a li:nth-child(n+2){display:none}", "<ul class=a><li>One<li>Kept</ul>"),
    (".a{display:none}", "<ul><li>One<li class=a>Kept<li class=a>Three</ul>"),
    (".a{display:none}", "<div class=style_toggle><div><h6>Tea</h6><p class=a>Kept</div></div>"),
    (".a{display:none}", "<div class=a><form role=search>Kept</form></div>"),
    ("", "<div role=search style=display:none><p>Kept</div>"),
    (".modal{display:none}", "<div class=modal>Kept</div>"),
    ("#terms{display:none}", "<div id=terms><p>Kept</div>"),
    (r".a{display:none}@media(width>=48rem){.md\:b{display:block}}", "<p class='a md:b'>Kept"),
    ("@media(max-width:600px){.a{display:none}}", "<p class=a>Kept"),
    (".a{margin-left:-2000px;padding-left:2000px}", "<div class=a><p>Kept</div>"),
    (".a h2{color:#fff}", "<div class=a data-bg=/sea.jpg><h2>Kept</h2></div>"),
]


@pytest.mark.parametrize(("css", "body"), GONE, ids=range(len(GONE)))
def test_what_stays_hidden_is_dropped(css, body):
    assert "Obey" not in styled(css, body)


@pytest.mark.parametrize(("css", "body"), KEPT, ids=range(len(KEPT)))
def test_what_a_script_or_a_visitor_shows_is_kept(css, body):
    assert "Kept" in styled(css, body)


def test_with_no_script_nothing_is_waiting_for_one():
    assert "Obey" not in styled(".a{opacity:0}", "<div class=a><h2>Obey</h2></div>", "")


def test_sheets_that_outrun_the_allowance_are_unread_and_spare_the_pages_own(monkeypatch):
    monkeypatch.setattr("gateway.fetch.extract.matching._MOST_VISITS", 10_000)
    css = ".a{display:none}" + "main p{display:block}" * 500
    body = f"<main>{PROSE}<p class=a>Kept<p class=x>{ORDER}"
    document = read(f"{LINK_A}<style>main {HIDE}</style>{body}", sheets=sheets(css))
    assert "Kept" in document.text and "Obey" not in document.text
    assert document.unread_sheets == 1


@pytest.mark.parametrize("piece", ["/*", "/* */", "@import ", "@import url(", "@layer a", " "])
def test_a_hostile_start_imports_nothing(piece):
    assert imports(piece * 1_000_000, URL) == []


@pytest.mark.parametrize("start", ["//", "https:/\t/"])
def test_an_overlong_host_is_never_normalised(start):
    reference = start + "\u0301\u0316" * 500  # accents, which are sorted in quadratic time
    assert imports(f"@import '{reference}';", URL) == [""]
    with pytest.raises(Refusal, match="malformed"):
        Target.parse(URL).follow(reference)


def test_what_a_worker_remembers_is_weighed_by_its_selectors(monkeypatch):
    kept = TTLCache(1000)
    monkeypatch.setattr("gateway.fetch.extract.sheets._digests", kept)
    monkeypatch.setattr("gateway.fetch.extract.sheets._MOST_RULES", 1000)
    for parent in (".a", ".a" * 2000):  # each nested rule repeats it
        styled(f"{parent}{{{'b{top:0}' * 100}}}", "")
    assert len(kept) == 1


SEEN = [
    ".a{display:none}@media(48rem<=width<90rem){.a{display:block}}",
    ".a{display:none}@media(min-width:calc(40em + 1px)){.a{top:0;display:block}}",
    ".a{display:none}@media(max-width:600px) or (min-width:900px){.a{display:block}}",
    ".a{opacity:0}.b{@container(width>=28rem){opacity:100%}}",
    "@container(width<28rem){.a{display:none}}",
    "@layer base{main .a{display:none}}@layer utilities{.b{display:block}}",
    "@layer base,utilities;@layer utilities{.b{display:block}}@layer base.x{.a{display:none}}",
    ".b{display:block}@layer{.a{display:none}}",
    ":where(main .a){display:none}p{display:block}",
    r".min-\[900px\]\:c{display:none}.b{display:block}",
    ".a{display:var(--shown,block)}i{--shown:none}",
    ".a{width:0;overflow:hidden}.b{flex:1 1 0%}",
    ".a{max-width:0;overflow:hidden;text-overflow:ellipsis}",
    ".a{display:none}.b{all:unset}",
    ".a{opacity:0;all:initial}",
    ".a{font-size:0}.b{font:16px serif}",
    ".a{margin-left:-9999px}.b{margin:0 auto}",
    ".a{margin:0 0 -9999px}",
    ".a{position:absolute;left:-9999px}.b{inset-inline:0}",
    ".a{overflow-y:hidden;height:0}.b{overflow:visible}",
    ".a{overflow:hidden;max-height:0}.b{max-block-size:none}",
    ".a{transform:scale(0)}.b{-webkit-transform:none}",
    ".a{color:#fff;mix-blend-mode:difference}",
    ".a{display:none!ie}",
    "_:-ms-fullscreen,.a{display:none}",
    "@supports(-webkit-touch-callout:none){.a{display:none}}",
    "@supports (display:grid) and (not (display:flex)){.a{display:none}}",
    ".a{display:none}@supports not (-moz-appearance:none){.b{display:block}}",
    ".a{display:none}.b:lang(en){display:block}",
    ".a{display:none}.b:dir(ltr):not(:fullscreen){display:block}",
    ".a{display:none}@scope(main){:scope>.b{display:block}}",
    r"main .a{display:none}p:not(#\#){display:block}",
    r".a{display:none}.\62 {display:block}",
    ".a{display:none!important}@layer b{.b{display:block!important}}",
    ".a{display:none}@supports not (foo:bar){.b{display:block}}",
    ".a{display:none}@supports not selector(:foo){.b{display:block}}",
    "@supports (foo:bar){.a{display:none}}",
    ".a{display:none}.b{font-family:'a}b';display:block}",
    ".a{display:none}.b{font-family:'/*';display:block}",
    ".a{display:contents;opacity:0}",
    ".a{display:inline;height:0;overflow:hidden}",
    ".a{display:inline;transform:scale(0)}",
    ":is(.b,#z){display:block}.a.a{display:none}",
    "@layer a{@layer x,y;@layer y{.a{display:block}}@layer x{.b{display:none}}}",
    ".a{color:#fff;box-shadow:inset 0 0 0 99px #000}",
]


@pytest.mark.parametrize("css", SEEN, ids=range(len(SEEN)))
def test_what_the_cascade_shows_is_kept_with_no_script(css):
    assert "Kept" in styled(css, "<p class='a b min-[900px]:c' lang=en-GB>Kept", "")
