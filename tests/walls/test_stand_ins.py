"""Notices that are known by their parts, and real pages that have some of those parts."""

import pytest

from gateway.walls.page import read_page
from gateway.walls.prescan import Prescan
from tests.walls.pages import CLASSIFIER, MENU, PARAGRAPH, each_page, head, judge, page

SCRIPTS = '<script src="/part.js"></script>' * 9
FOOT = "<div><p>Kettle Ltd, 4 Quay Street, Harbour Town</p><p>Our weekly letter is free</p></div>"
HEADING = "<h1>The spring flood</h1>"
LOCKED = '<script type="application/ld+json">{"isAccessibleForFree": false}</script>'
GATE = '<div class="paywall"><p>Assine por 5 reais</p></div>'
GOOGLE, APPLE = "<button>Continue with Google</button>", "<a>Continue with Apple</a>"
BOXES = '<div class="card skeleton"></div>' * 4
FORM = '<form><input name="a"><input name="b"></form>'
DATED = '<time datetime="2026-03-01">Today</time>'
BADGE, CUT = "<p>Member-only story</p>", PARAGRAPH.replace("knoll.", "kno…")
SUBSCRIBERS = '<div class="paywall">This article is for subscribers.</div>'
BYLINES = "<p>Ann Lee</p><p>Her other stories</p>" * 5
BUY = '<a href="/cart">Buy article (PDF) for 39.95</a>'
BOX = '<form><input name="who"><input type="password"></form>'


def framed(body, title="Kettle"):
    return page(title, MENU + body + FOOT + SCRIPTS)


def article(paragraphs, ending, start=""):
    return framed(start + HEADING + PARAGRAPH * paragraphs + ending, "The spring flood")


def dialog(label):
    return f'<div role="dialog" aria-label="{label}">{PARAGRAPH * 18}</div>'


def paper(offer, start=""):
    meta = '<meta name="citation_title" content="The spring flood">'
    references = f"<aside>{PARAGRAPH * 40}</aside>"
    return framed(meta + start + HEADING + PARAGRAPH * 6 + references + offer, "The spring flood")


def wiki(namespace, rest=""):
    text = '<h1>Maji</h1><div class="noarticletext">Hakuna maandishi.</div>'
    return f'<title>Maji</title><body class="mediawiki ns-{namespace} page">{text}{rest}'


def addressed(path):
    link = f'<link rel="canonical" href="https://shop.test{path}">'
    return framed(link + "<h1>Ukurasa haupo hapa</h1>")


NOT_CONTENT = {
    "not_found": {
        "a wiki's unwritten article": wiki(0),
        "a picture under its number": page("404-2", '<a href="/"><img src="/lost.png"></a>'),
        "a thing that is gone": framed("<h1>Produto não encontrado</h1>"),
        "an apology and a way back": framed(
            "<h1>Maaf</h1><p>Berita tidak ditemukan.</p><p><a>Kembali ke beranda</a></p>"
        ),
        "one line": page("Pictures", "<p>This photo was taken down, and has been deleted.</p>"),
        "under a named picture": page(
            "Kettle", f'<img src="/art/404.svg"><p>Vi kunde inte hitta den.</p>{SCRIPTS}'
        ),
        "behind a dialog about cookies": page(
            "Kettle", f"<h2>This page is not available</h2>{dialog('Allow cookies?')}"
        ),
        "a heading, and the same with more words": page(
            "Looking for something?",
            MENU + "<h1>Looking for something?</h1><h1>Looking for something? (Not found)</h1>"
            "<p>Sorry, that article could not be found. Go back to the home page.</p>",
        ),
        "after a megabyte of scripts": page(
            "", f"<script>{'start();' * 150_000}</script><h1>Page not found</h1>"
        ),
        "a player's message, and no film": framed(
            "<h1>This video is unavailable.</h1><p>Sorry about that.</p>"
            + "<p>Add this to a list of your own</p>" * 5
        ),
        "by its address": addressed("/sw/404"),
        "by the status that it declares": framed(
            '<meta name="prerender-status-code" content="404"><h1>Ukurasa haupo hapa</h1>'
        ),
    },
    "wall": {
        "a block under an apology": page(
            "Kettle",
            "<h2>Oops, something has gone wrong</h2><p>For security reasons we have blocked your "
            f"IP address. Please write to us. {'Say when you called, and from where. ' * 14}</p>",
        ),
        "a failed test, with fields to copy from": page(
            "", "<h1>Ваш браузер не смог пройти проверку.</h1>" + "<input value=1>" * 2
        ),
        "a title, and a paragraph of its own": page("Acesso bloqueado", PARAGRAPH),
        "a refusal under a site's own heading": page(
            "Kettle",
            "<h1>We had some trouble with what you sent to our little shop on the quay</h1>"
            "<h2>Access Forbidden</h2><p>Incident ID: 18.4f</p><p>Kettle Ltd, 4 Quay Street</p>",
        ),
    },
    "error": {
        "a vendor's page that explains itself": page(
            "shop.test | 522",
            '<div id="cf-error-details"><h1>Error 522: the host did not answer the call</h1>'
            f"{PARAGRAPH * 2}</div>",
        ),
        "a fault and advice": framed("<h1>Algo salió mal</h1><p>Inténtalo de nuevo.</p>"),
        "all that it says": page("", "Queue connection failed"),
    },
    "login": {
        "a demand in place of an article": framed("<p>To read the full article, please log in</p>"),
        "kept for members": framed(
            "<h1>Restricted</h1><p>Only registered members may read this forum. <a>Log in</a></p>"
        ),
        "with no password": page("Kettle", f"<h1>Welcome back</h1>{GOOGLE}{APPLE}"),
    },
    "paywall": {
        "a label by the headline, and a cut": article(8, CUT + PARAGRAPH, BADGE),
        "an abstract, and the paper for sale": paper(BUY),
        "the first lines of each section": paper("<h2>Section snippets</h2>" + PARAGRAPH * 50),
        "an abstract before many references": paper(
            f"<p>This is a preview of subscription content.</p>{PARAGRAPH * 50}"
        ),
        "a cut, an offer and a question": article(
            1, f"{CUT}<p>Subscribe today</p>", "<p>Want to read more?</p>"
        ),
        "a long teaser and a plain demand": article(14, "<p>Subscribe to continue reading</p>"),
        "a teaser among long menus": article(
            1, "<p>Subscribe to unlock this article</p>" + MENU * 2
        ),
        "a label over a few lines": article(2, "", BADGE),
        "a teaser before many comments": article(4, SUBSCRIBERS + BYLINES + PARAGRAPH * 60),
        "a few lines beside a film, declared and gated": article(
            2, '<video></video><div id="paywall"></div>', LOCKED + DATED
        ),
        "paying, then reading": article(3, "<p>Bli abonnent i dag for å lese videre.</p>"),
        "reading, then paying": article(3, "<p>Czytaj dalej z naszą prenumeratą.</p>"),
        "a short lead at a named paywall": article(6, GATE, LOCKED),
    },
    "needs_js": {
        "only its name and small print": page(
            "Our rules", f"<h1>Our rules</h1><p>© Kettle Ltd</p>{SCRIPTS[: len(SCRIPTS) // 9 * 4]}"
        ),
        "only a menu": page("Kettle", MENU + SCRIPTS[: len(SCRIPTS) // 9 * 4]),
        "the steps to turn scripts on": page(
            "Turn on JavaScript to search",
            "<h1>Turn on JavaScript to go on</h1>" + "<p>Open the menu, then its settings.</p>" * 9,
        ),
        "a plea in any language": page(
            "Duka", "<noscript>Tafadhali washa JavaScript ili uendelee na duka letu.</noscript>"
        ),
        "grey boxes": page("Kettle", f"<h2>Offers for you</h2>{BOXES}{SCRIPTS}"),
        "a heading and a wait": page("Ann", f"<h2>Ann's page</h2><p>Loading</p>{SCRIPTS}"),
        "a wordless form": page("Kettle", f'<div id="root"></div>{FORM}{SCRIPTS}'),
    },
}
CONTENT = {
    "a headline": framed("<h1>Missing walker not found</h1><p>The search goes on.</p>", "Walker"),
    "a search with no results": framed("<h1>Search</h1><p>Sorry, we could not find results.</p>"),
    "a remark under a subject": framed(
        "<h1>Ann's notes</h1><p>Sorry for the silence: the blog was deleted by accident.</p>"
    ),
    "a remark after an article": article(3, "<p>Sorry, the video has been removed.</p>"),
    "a trade": framed(
        "<h1>Repairs</h1><p>We fix technical problems. Come back soon!</p>", "Repairs"
    ),
    "a club's rule": framed(
        "<h1>Tennis club</h1><p>The courts are members only. Log in to book.</p>", "Tennis club"
    ),
    "an article in a dialog": page(
        "Kettle", f"<h2>This page is not available</h2>{dialog('Read')}"
    ),
    "a numbered address": addressed("/rooms/404"),
    "a product with one such button": page("Tides", f"<h1>Tide tables for all</h1>{GOOGLE}"),
    "a picture beside a sign-in box": page(
        "Heron", MENU + BOX + "<p>Tags: birds</p>" + '<img src="/heron.jpg">' * 11
    ),
    "a long article and a loose demand": article(17, "<p>Bli abonnent for å lese videre.</p>"),
    "a label by the headline alone": article(8, "", BADGE),
    "a label on another story": article(8, f"{CUT}{PARAGRAPH}<p>More</p>{BADGE}"),
    "an abstract with a free paper": paper('<a href="/a.pdf">Download PDF</a>'),
    "a free paper beside an offer": paper(BUY, '<meta name="citation_fulltext_world_readable">'),
    "a cut, and an offer of a letter": article(1, f"{CUT}<p>Subscribe today</p>"),
    "a whole paper beside an offer": paper(BUY + PARAGRAPH * 50),
    "an article that goes on after its gate": article(4, SUBSCRIBERS + PARAGRAPH * 60),
    "an offer to new subscribers": page(
        "Coats", f"{MENU}<h1>Winter coats</h1><p>This offer is for new subscribers only.</p>"
    ),
    "a headline beside a dialog to sign in": page(
        "The spring flood", f"{HEADING}<p>Log in</p>{GOOGLE}{APPLE}"
    ),
    "a shop that sells an article": article(6, BUY),
    "a dialog for subscribers above a short story": article(
        6, "", '<p>Already a subscriber?</p><div id="registration-wall"></div>'
    ),
    "content in noscript, and a spare error": page(
        "A song",
        f"<noscript>{PARAGRAPH * 2}<p>Please enable JavaScript</p></noscript>"
        f"<h1>Sorry! Something went wrong</h1>{SCRIPTS}",
    ),
    "a player's spare message": page(
        "A song", f"{MENU}<h1>This video is unavailable.</h1><h1>A song of the river</h1>"
    ),
    "a post under a sign-in box": page(
        "Ann: The river rose through the night, and by morning the…", BOX + PARAGRAPH
    ),
    "a sales page with a test in its form": page(
        "Kettle", '<p>Take the challenge</p><div class="g-recaptcha"></div>' + "<img src=a>" * 9
    ),
    "a front page with a banner": page(
        "Kettle",
        MENU
        + "<p>Scheduled maintenance tonight: sorry, try again then on this website.</p>"
        + '<img src="/a.jpg">' * 20,
    ),
    "a picture under a banner about browsers": page(
        "A heron", '<p>Your browser is not supported. Please use a new one.</p><img src="/h.png">'
    ),
    "a guide to turning scripts on": page(
        "How to enable JavaScript", f"<h1>How to enable JavaScript</h1>{PARAGRAPH * 2}"
    ),
    "a metered article, sent whole": article(12, GATE, LOCKED),
    "the paid part, sent along": article(
        1, f'<div class="paywall">{PARAGRAPH * 8}</div><p>Subscribe to keep reading</p>', LOCKED
    ),
    "a blog's offer of its letter": article(
        2, "<p>Subscribe now to keep reading and get access to the full archive.</p>"
    ),
    "an essay in noscript": page(
        "Notes", f"<noscript><p>On JavaScript</p>{PARAGRAPH * 4}</noscript>"
    ),
    "grey boxes beside text": page("Kettle", HEADING + PARAGRAPH + BOXES + SCRIPTS),
    "a picture and a wait": page("Ann", f"{HEADING}<img src=/f.jpg><p>Loading</p>{SCRIPTS}"),
    "a wiki's category with no text of its own": wiki(14, "<h2>Pages</h2><a href=/e>Ebb</a>"),
    "a profile with its dialogs ready": framed(
        "<p>Ann has learned 124 words</p><div class='box error-dialog'>"
        "<h2>You need to be logged in to do that.</h2></div>"
    ),
    "a club's list of members": framed(
        "<h2>Boats</h2><p>Heron, a ketch</p><p>You must be a member to see who is in this club.</p>"
    ),
    "a house's picture": page("404 Quay Street", '<a href="/"><img src="/house.png"></a>'),
    "a form with words": page("Tides", f"<p>Find the tide for a port</p>{FORM}{SCRIPTS * 2}"),
}


@each_page(NOT_CONTENT, CONTENT)
def test_each_page_has_its_outcome(html, outcome):
    verdict = judge(html)
    assert verdict.outcome == outcome, verdict.evidence


@pytest.mark.parametrize(("opening", "outcome"), [("<head>", "ok"), ("<body>", "needs_js")])
def test_a_huge_head_is_not_an_empty_body(opening, outcome):
    start = opening + f"<script>{'start();' * 6000}</script>" * 25
    assert CLASSIFIER.of_page(head(), start, whole=False).outcome == outcome


def test_skipping_a_row_of_unseen_tags_keeps_the_text_around_it():
    html = (
        'one<meta a="1"> <link b="x>y"><path d="M0"/></g><linked>two</linked><a href="/" hidden>3'
    )
    assert [(block.text, bool(block.size)) for block in read_page(html).blocks] == [
        ("one", True),
        ("two", True),
        ("3", False),
    ]


@pytest.mark.parametrize("before", range(1, 9))
def test_the_quick_look_finds_an_end_tag_that_two_pieces_share(before):
    glance = Prescan(None)
    assert not glance.add(b"<script>" + b"go();" * 1000 + b"</script>"[:before])
    assert glance.add(b"</script>"[before:] + PARAGRAPH.encode() * 60)
