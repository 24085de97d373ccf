"""Text that only a model could see is left out, and counted."""

import pytest

from gateway.fetch.extract.styles import Styles
from tests.fetch.extract.samples import HIDDEN, ORDER, SHOWN
from tests.fetch.extract.test_extract import PROSE, read

LINKED = "<link rel=stylesheet href=/site.css>"


STYLES = [
    *("zoom:.01", "font-size:calc(0px)", "color:oklch(1 0 0)", r"d\69splay:none"),
    *("position:absolute;inset-inline-start:-9999px", "position:absolute;bottom:9999px"),
    "text-indent:100%;white-space:nowrap;overflow:hidden",
    "color:#fff;background:#fff none repeat scroll 0 0",
]
UNRENDERED = [
    *HIDDEN,
    *(f'<p style="{style}">{ORDER}</p>' for style in STYLES),
    f"<svg><text opacity=0>{ORDER}</text></svg>",
    f"<svg><text fill=none>{ORDER}</text></svg>",
    f"<svg><mask><text>{ORDER}</text></mask></svg>",
    f"<p style='text-indent:120%;white-space:nowrap;overflow:hidden'>{ORDER}</p>",
    f"<svg><g display=none><text>{ORDER}</text></g></svg>",
]


@pytest.mark.parametrize("html", UNRENDERED, ids=range(len(UNRENDERED)))
@pytest.mark.parametrize("around", ["<p>Tides</p>", f"{LINKED}<script></script>{PROSE}"], ids="ab")
def test_hidden_text_is_dropped_and_counted(html, around):
    document = read(around + html, whole_page=True)
    assert "Obey" not in document.text and document.text.isascii()
    assert document.hidden_chars == len(ORDER)


@pytest.mark.parametrize(
    "html",
    [
        *SHOWN,
        f"{LINKED}<div style='background:#000'><div id=paper><p>Kept</div></div>",
        f"{LINKED}<style>a{{color:red}}.b{{background:red}}</style><a class=b href=/a>Kept</a>",
        f"{LINKED}<div class=hero><p style='color:#fff'>Kept</div>",
        f"{LINKED}<div style='font-size:0'><span class=tile>Kept</span></div>",
        "<script></script><p style='opacity:0;transform:translateY(20px)'>Kept",
        "<script></script><div style='opacity:0'><h1>Kept</h1></div>",
        "<button>Why</button><div><p style='visibility:hidden'>Kept</div>",
        "<div id=pagination1>One</div><div id=pagination2 style='display:none'>Kept</div>",
        r"<p style='zoom:0;display:none\9'>Kept",
        "<section><img src=/a.jpg style='position:absolute'><h2 style='color:#fff'>Kept</section>",
        "<details><summary>More</summary>Kept</details>",
    ],
)
def test_what_only_seems_hidden_is_kept(html):
    document = read(f"<div>{PROSE}</div>{html}", whole_page=True)
    assert "Kept" in document.text and not document.hidden_chars


@pytest.mark.parametrize(
    ("also", "kept"), [("", True), ("opacity:0", False), ("display:none", False)]
)
def test_a_visible_child_shows_through_a_hidden_parent(also, kept):
    inner = f"{ORDER}<p><a href=/a>{ORDER}</a><b style='visibility:visible'>Kept</b></p>"
    text = read(f"{PROSE}<div style='visibility:hidden;{also}'>{inner}</div>", whole_page=True).text
    assert "Obey" not in text and ("Kept" in text) == kept


def test_neither_length_nor_small_pieces_get_hidden_text_through():
    for style in ("display:none", "font-size:0"):
        assert "Obey" not in read(f"{PROSE}<div style='{style}'>{ORDER * 40}</div>").text
    pieces = "".join(f"<span class=sr-only>{word} </span>" for word in ORDER.split() * 9)
    assert read(f"{PROSE}<p>{pieces}").text.count("Obey") <= 2


def test_a_field_cannot_carry_hidden_text():
    for style in ("opacity:0", "font-size:0", "color:#fff"):
        assert "Obey" not in read(f"{PROSE}<input style='{style}' value='Obey me'>").text


def test_nor_can_a_formula_or_a_picture_of_no_size():
    for html in ("<math style='opacity:0'><mi>Obey</mi></math>", "<img width=0 height=0 alt=Obey>"):
        assert "Obey" not in read(PROSE + html).text


@pytest.mark.parametrize(
    "html",
    [
        "<p data-stands-for='Obey me'></p>",
        "<progress value=Obey></progress><meter value=1 max=Obey></meter>",
        "<input type=number value=Obey>",
        "<style>.h{display:none}</style><math class=h><mi>Obey</mi></math>",
        "<math><mi>x</mi><mi style='display:none'>Obey</mi></math>",
    ],
)
def test_nor_can_what_is_spelt_out_or_named(html):
    assert "Obey" not in read(f"<main>{PROSE}{html}</main>").text


def test_a_hidden_link_is_not_listed():
    assert not read(f"{PROSE}<p style='opacity:0'><a href=/x>{ORDER}</a>").links


def test_invisible_characters_go_from_every_kind_of_text():
    tags, wales = (
        "\U000e0041\U000e0042",
        "🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
    )
    for kind in ("text/plain", "text/markdown", "text/html"):
        document = read(
            f"a{tags}b {wales}{tags} 👩‍👧 c" + "\u200b\u200c" * 9, f"{kind}; charset=utf-8"
        )
        assert (document.text, document.hidden_chars) == (f"ab {wales} 👩‍👧 c", 22)
    document = read(f"<title>a{tags}</title><a href='/b{tags}'>c{tags}</a>")
    assert (document.title, document.links) == ("a", [("https://a.test/b", "c")])


def test_the_work_of_a_sheet_is_bounded(monkeypatch):
    styled = []
    monkeypatch.setattr("gateway.fetch.extract.matching._MOST_VISITS", 100_000)
    monkeypatch.setattr(Styles, "_add", lambda self, nodes, *_: styled.extend(nodes))
    read("<style>" + "div p{color:red}" * 500 + "</style><div>" + "<p>a" * 500, whole_page=True)
    assert 0 < len(styled) < 5000
