"""Notices in many languages, which are known by their parts, and text that shares those parts."""

import pytest

from gateway.walls.phrases import normal, phrasebook
from gateway.walls.prescan import Prescan
from gateway.walls.sample import verdict_on_whole
from tests.walls.pages import CLASSIFIER, MENU, PARAGRAPH, head, judge, page

ARTICLE = '<meta property="og:type" content="article">'
HEADING = "<h1>The spring flood</h1>"
CUT = PARAGRAPH.replace("knoll.", "kno…")

DEMANDS = {
    "paywall": [
        "Want the full story?|Join now for a pound a week",
        "End of preview|Become a member",
        "Den ganzen Artikel lesen Sie mit einem Abo.",
        "Pour découvrir la suite|Choisissez votre offre",
        "Para leer la nota completa, suscribite.",
        "Aby przeczytać cały artykuł, wykup dostęp.",
        "Tento článek je jen pro předplatitele.",
        "Bli abonnent for å lese videre.",
        "Tämä artikkeli on vain tilaajille.",
        "Чтобы прочитать статью полностью, оформите подписку.",
        "اشترك الآن لمتابعة القراءة",
        "订阅本刊，阅读全文",
        "지금 구독하고 전문을 읽어보세요",
    ],
    "login": [
        "Maak een gratis account aan en lees verder.",
        "Registrati gratis per avere tutto l'articolo.",
        "記事全文を読むにはログインが必要です",
    ],
    "ok": [
        "Subscribe to our letter",
        "Log in to leave a comment|Continue reading",
        "Read the full story at the county's paper",
        "Abonnieren Sie unseren Newsletter",
    ],
}
NOTICES = {
    "login": [
        "Du måste logga in för att se den här sidan.",
        "Bu sayfayı görmek için giriş yapmalısınız.",
        "Pro zobrazení této stránky se musíte přihlásit.",
        "Je moet ingelogd zijn om deze pagina te bekijken.",
    ],
    "wall": [
        "Din IP-adress är blockerad. Kontakta oss.",
        "Zablokowano Twój adres IP. Skontaktuj się z nami.",
        "Zapytanie zostało zablokowane.",
        "Jūsų IP adresas užblokuotas.",
        "Sidan är inte tillgänglig i ditt land.",
        "Bu site ülkenizde kullanılamıyor.",
    ],
    "not_found": [
        "Oprostite, ta stran ne obstaja.",
        "Atsiprašome, šis puslapis neegzistuoja.",
        "Oeps! We kunnen deze pagina niet meer vinden.",
    ],
    "error": ["Spiacenti, il server è sovraccarico. Riprova tra poco."],
    "rate_limited": ["Túl sok kérés érkezett. Próbáld újra később."],
    "ok": [
        "Vägen till hamnen är blockerad av snö.",
        "Twój adres IP to 192.0.2.1.",
        "Deze pagina toont het getij van vandaag.",
    ],
}


def each(texts):
    cases = [(text, outcome) for outcome, some in texts.items() for text in some]
    return pytest.mark.parametrize(("text", "outcome"), cases)


def article(paragraphs, ending, start=""):
    lines = "".join(f"<p>{line}</p>" for line in ending.split("|"))
    return page("The spring flood", ARTICLE + MENU + start + HEADING + paragraphs + lines)


@each(DEMANDS)
@pytest.mark.parametrize("paragraphs", [2, 9])
def test_a_teaser_ends_at_a_demand(text, outcome, paragraphs):
    assert judge(article(PARAGRAPH * paragraphs, text)).outcome == outcome


@each(NOTICES)
def test_a_notice_stands_in_for_the_page(text, outcome):
    assert judge(page("Kettle", f'<a href="/">Kettle</a><p>{text}</p>')).outcome == outcome


def test_a_teaser_behind_a_vast_menu():
    teaser = article(PARAGRAPH * 3, "Subscribe to read the rest.", start=MENU * 8)
    assert judge(teaser).outcome == "paywall"


@pytest.mark.parametrize(("before", "after"), [(22, 0), (5, 30)])
def test_the_proxy_sees_a_demand_after_a_long_teaser_or_before_many_comments(before, after):
    demand = "This article is for subscribers." + "|Ann wrote" * 9
    teaser = article(PARAGRAPH * before, demand).replace("</body>", PARAGRAPH * after)
    assert judge(teaser).outcome == "paywall"


LOCKED = '<script type="application/ld+json">{"isAccessibleForFree": false}</script>'
TIER = '<meta property="article:content_tier" content="locked">'
TRIAL = '<h2 class="paywall-title">Keep reading with a 7-day free trial</h2>'


@pytest.mark.parametrize("start", [LOCKED, TIER], ids=["json", "meta"])
@pytest.mark.parametrize(
    ("paragraphs", "end", "demand", "outcome"),
    [
        (24, CUT, "This article is for subscribers.", "paywall"),
        (38, CUT, "This article is for subscribers.", "paywall"),
        (200, TRIAL, "", "paywall"),
        (200, "", "", "ok"),
    ],
    ids=["breaks off", "late", "preview", "whole"],
)
def test_a_page_that_says_it_is_paid_is_read_to_its_end(paragraphs, start, end, demand, outcome):
    html = article(PARAGRAPH * paragraphs + end, demand, start=start)
    assert judge(html).outcome == outcome
    assert not Prescan("text/html").add(html.encode()[:-600])


def test_fetch_knows_a_long_preview_by_its_markup_alone():
    html = article(PARAGRAPH * 200 + TRIAL, "")
    assert verdict_on_whole(CLASSIFIER, head(), html).outcome == "paywall"


@pytest.mark.parametrize(
    ("ending", "outcome"), [("This article is for subscribers.", "paywall"), ("By Ann", "ok")]
)
def test_fetch_looks_to_the_end_of_a_long_text(ending, outcome):
    html = article(PARAGRAPH * 30 + CUT, ending)
    assert verdict_on_whole(CLASSIFIER, head(), html).outcome == outcome


def test_a_few_paragraphs_with_a_label_in_their_byline():
    byline = "".join(f"<p>{part}</p>" for part in ("Ann", "Lee", "News", "Rivers", "Today"))
    body = f"{byline}<p>Member-only story</p>{PARAGRAPH * 5}"
    assert "labelled" in judge(article(body, "")).evidence[0]


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        ("Premium members may read on", True),
        ("Read on as a premium member", True),
        ("Premium, premium", False),
        ("Read on, and keep reading", False),
        (f"Premium {'and so on ' * 8} read on", False),
    ],
)
def test_a_statement_needs_both_of_its_parts_near_each_other(text, stated):
    assert ("pay_to_read" in phrasebook().topics_stated(normal(text))) == stated
