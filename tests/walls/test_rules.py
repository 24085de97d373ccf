"""Pages that no signature knows."""

import pytest

from tests.walls.pages import ARTICLE, CLASSIFIER, MENU, PARAGRAPH, WALL, head, judge, page

SIGN_IN = '<form><input name="user"><input type="password"><button>Sign in</button></form>'
CONTACT = (
    '<form><label>Name</label><input name="name"><input type="email"><textarea></textarea>'
    '<p>Please verify that you are not a robot.</p><div class="g-recaptcha"></div></form>'
)
BANNER = (
    '<div id="cookie-banner"><h2>We value your privacy</h2><p>We use cookies to personalise ads.'
    "</p><button>Accept all</button><button>Reject</button></div>"
)
APP = '<div id="root"></div><script src="/app.js"></script>'
NEEDS_JS = "<noscript>You need to enable JavaScript to run this app.</noscript>"

NOT_CONTENT = {
    "wall": [
        page("403 Forbidden", "<center><h1>403 Forbidden</h1></center><hr><center>nginx</center>"),
        "Access denied",
        page("Shop", "<h1>Hold on a second</h1><p>Please confirm you're a human to go on.</p>"),
        page("Shop", "<p>Your IP 192.0.2.1 on our network has been temporarily banned.</p>"),
        page("Blocked", "<p>Our firewall stopped this. Reference ID 81. Contact us.</p>"),
        page("Tickets", "<h1>Big sale today</h1><p>You are now in line. Your turn is near.</p>"),
        page("", '<form method="post"><div class="h-captcha" data-sitekey="k"></div></form>'),
        page("", '<script>document.cookie = "pass=" + work(); location.reload();</script>'),
        page("Shop", MENU + "<h1>Are you a robot?</h1><p>Press and hold the button.</p>"),
        page("Filter", "<p>Category gambling: blocked by policy. Contact your administrator.</p>"),
        page("Oops", "<h1>Something went wrong</h1><p>We detected unusual traffic.</p>"),
        page("Too many requests", "<p>Please complete the captcha to continue.</p>"),
        page("", '<script src="/guard/antibot.js"></script>'),
        page(
            "Shop", '<p>Too many requests from you.</p><img src="/captcha.png"><input name="code">'
        ),
        page("HTTP Status 403 – Forbidden", "<h1>HTTP Status 403 – Forbidden</h1>" + PARAGRAPH),
        page("Shop", '<p>Please prove you are human: what is 3 + 4?</p><input name="answer">'),
        page("Shop", '<p>Hang tight</p><div class="cf-turnstile" data-sitekey="k"></div>'),
        page("Shop", "<p>Our system thinks you might be a script.</p>"),
        page("Blocked", "Blocked"),
        page("Radio", "<p>Our radio isn't available in this country yet.</p>"),
        page("Floors", "<p>We are sorry: it appears you are visiting from outside the US.</p>"),
        page("Télé", "<p>Ce service n'est pas accessible depuis votre pays.</p>"),
        page("...", "<script>" + "_0x1f2e(_0x3d4c);" * 40 + "</script>"),
        page("Shop", "<p>Scraping is not allowed here.</p>"),
        page("Shop", "<h1>This page is not available to your current location</h1>"),
        page("404 Not Found", "<p>Sorry! Your access to this website has been limited.</p>"),
        page("Woops", "<p>Our anti-bot filter flagged your visit. Please write to us.</p>"),
        page("Loja", "<p>Detectamos tráfego incomum da sua rede e bloqueamos o acesso.</p>"),
        page("书店", "<p>检测到你的 IP 有可疑行为，请稍后再来</p>"),
        page("Stop", "<p>Retten har pålagt os at spærre for adgangen til dette domæne.</p>"),
        page("Shop", MENU + '<p>Verify you are a human to continue.</p><div class="g-recaptcha">'),
        page("", '<center><img src="/filter/site-blocked.png"></center>'),
        '<meta http-equiv="refresh" content="1"><title>Shop</title>',
        page("", '<img src="/img/block.jpg">'),
        page("Filter block system", '<script src="/notice.js"></script>'),
        page("Verification", '<script src="/a.js"></script>'),
        page("Security verification", APP),
        page("", APP + "<script>document.cookie = solve(challenge, 'SHA-256')</script>"),
        page("Shop - checking device", NEEDS_JS + '<script src="/a.js"></script>'),
        page("Whoops", "<p>The website you want is unavailable as it contravenes a notice.</p>"),
        page("Almost there", '<p>Request: 6ea0</p><script src="/antibot/index.js"></script>'),
        page("", '<script>Cookies.set("pass", work()); location.reload();</script>'),
        page("", "<script>report(navigator.webdriver)</script>"),
        page("Notice", "<h1>Access to this website has been disabled because a court said so</h1>"),
        page("Shop", "<p>We run a quick check on your request. It takes a moment.</p>"),
        page("Shop", "<h1>HTTP 403 Go away now</h1>"),
        page("Something went wrong", "<p>To discuss automated access, write to us.</p>"),
        page("Магазин", "<p>Ваш браузер не смог пройти проверку. Обновите страницу.</p>"),
        page("安全验证", "<p>请完成下方验证后继续操作</p>"),
        page("提示", "<p>您的请求带有可疑参数，已被拦截。</p>"),
        page("商店", "<p>請完成安全驗證</p>"),
        page("ショップ", "<p>アクセスが制限されています。</p>"),
        page("상점", "<p>비정상적인 접근이 감지되었습니다.</p>"),
        page("Ой!", "<h1>Подтвердите, что вы не робот</h1>"),
        page("Laden", "<h1>Zugriff verweigert</h1><p>Ihre Anfrage wurde blockiert.</p>"),
        page("Boutique", "<p>Merci de confirmer que vous n’êtes pas un robot.</p>"),
        page("Tienda", "<h1>Acceso denegado</h1>"),
        page("Loja", "<p>Confirme que você não é um robô.</p>"),
        page("Negozio", "<p>Dimostra di non essere un robot.</p>"),
        page("Winkel", "<p>Bevestig dat je geen robot bent.</p>"),
        page("Sklep", "<p>Potwierdź, że nie jesteś robotem.</p>"),
        page("Mağaza", "<h1>ERİŞİM ENGELLENDİ</h1>"),
        page("متجر", "<p>يرجى تأكيد أنك لست روبوتًا</p>"),
        page("दुकान", "<p>पुष्टि करें कि आप रोबोट नहीं हैं</p>"),
        page("Toko", "<p>Akses Anda telah diblokir.</p>"),
        page("Cửa hàng", "<p>Xác minh bạn không phải là robot.</p>"),
        page("ร้าน", "<p>โปรดยืนยันว่าคุณไม่ใช่หุ่นยนต์</p>"),
    ],
    "login": [
        page("Sign in - Shop", MENU + SIGN_IN),
        page("Staff portal", SIGN_IN),
        page("Photos", SIGN_IN + "<footer>" + '<a href="/">About</a>' * 50 + "</footer>"),
        page("Log in", '<input type="email"><button>Next</button>'),
        page("Club", "<h1>Members only</h1><p>Please log in to continue.</p>"),
        page("401 Unauthorized", "<h1>Unauthorized</h1>"),
        page("Acme", "<h1>Welcome back</h1>" + SIGN_IN),
        page("Acme", "<p>You must be logged in.</p>"),
        page("用户登录", SIGN_IN),
        page("论坛", "<p>请先登录后才能继续浏览</p>"),
    ],
    "paywall": [
        page(
            "The flood", "<h1>The flood</h1>" + PARAGRAPH + "<p>Subscribe to continue reading.</p>"
        ),
        page("La crue", PARAGRAPH * 2 + "<p>Cet article est réservé aux abonnés.</p>"),
        page("Flood", f"<h1>The flood</h1>{PARAGRAPH}<p class=paywall>Already a subscriber?</p>"),
        page("洪水", PARAGRAPH + "<p>订阅后继续阅读</p>"),
        page("Flood", PARAGRAPH + "<p>You have reached your limit of free articles.</p>"),
        page(
            "Flood",
            '<script type="application/ld+json">{"isAccessibleForFree": false}</script>'
            + PARAGRAPH * 22
            + '<div class="paywall"><h2>This article is for subscribers</h2></div>',
        ),
    ],
    "consent": [
        page(
            "Before you continue", "<p>We use cookies and data for ads.</p><button>Accept</button>"
        ),
        page("News", BANNER),
        page(
            "News", "<h1>Cookie consent</h1><p>You must accept cookies.</p><button>Agree</button>"
        ),
        page("新闻", "<p>我们使用Cookie来改善您的体验。</p><button>同意</button>"),
        page(
            "News",
            "<h1>Your privacy</h1><p>Our partners store personal data.</p><button>Accept</button>",
        ),
        page("Zeitung", "<p>Wir verwenden Cookies für Werbung.</p><button>Akzeptieren</button>"),
    ],
    "rate_limited": [
        page("429 Too Many Requests", ""),
        page("Shop", "<h1>Slow down</h1><p>You have sent too many requests. Try again later.</p>"),
        page("提示", "<p>您的操作过于频繁，请稍后再试。</p>"),
    ],
    "not_found": [
        page("404", "<h1>404</h1>"),
        page("Page not found | Shop", MENU * 3 + PARAGRAPH * 3),
        page("Shop", MENU + "<h2>Oops!</h2><p>We couldn't find the page you asked for.</p>"),
        page("Shop", "<h1>Well, this is awkward</h1><p>The page you wanted doesn't exist.</p>"),
        page("Shop", MENU * 2 + "<h2>404 Page not found</h2>"),
        page("Fehler 404 – Seite nicht gefunden", ""),
        page("商店", "<p>抱歉，您访问的页面不存在</p>"),
        page("ショップ", "<p>お探しのページは見つかりませんでした。</p>"),
        page("Магазин", "<h1>Страница не найдена</h1>"),
    ],
    "needs_js": [
        '<div id="root"></div>',
        page("App", "<noscript><h1>Oops! JavaScript is disabled</h1></noscript>" + APP),
        page("App", '<img src="logo.svg">' + '<script src="/part.js"></script>' * 9),
        page("App", NEEDS_JS + APP),
        page("Verify", APP),
        page("App", APP + "<script>document.cookie = code_challenge('SHA-256')</script>"),
        page("Jobs", '<div id="root">Loading your jobs…</div><script src="/a.js"></script>'),
        page("App", '<app-root>Loading…</app-root><script src="/main.js"></script>'),
        page("应用", '<div id="app">加载中...</div><script src="/main.js"></script>'),
        page("App", MENU[:900] + "</nav>" + APP + "<footer>© Shop</footer>"),
        page("App", APP + BANNER),
        page("App", '<div><img src="spin.gif"></div><script type="module" src="/i.js"></script>'),
    ],
    "error": [
        page("502 Bad Gateway", "<h1>502 Bad Gateway</h1>"),
        page("Shop", "<h1>We'll be back soon</h1><p>We are performing scheduled maintenance.</p>"),
        page("Shop", "<p>Sorry, something went wrong. Please try again later.</p>"),
        page("Cache", "<h1>Error 503 first byte took too long</h1>"),
        page("商店", "<h1>系统维护中</h1>"),
    ],
}
CONTENT = [
    "",
    "ok",
    "<h1>Hello</h1>",
    "<h1>Hello</h1><script>count()</script>",
    "<li>One</li><li>Two</li>",
    "<h1>private</h1>",
    "<h1>Error</h1>",
    "login",
    '{"error": "Access denied", "message": "Please verify you are a human"}',
    '[{"title": "404 Not Found"}]',
    ARTICLE,
    ARTICLE + CONTACT + SIGN_IN + BANNER,
    page("Photo", '<img src="/heron.jpg"><script src="/count.js"></script>'),
    page("Index of /", '<a href="a">a/</a><a href="b">b/</a><a href="c">c/</a><script></script>'),
    page("App", NEEDS_JS + '<div id="root"><p>Rendered</p></div><script src="/a.js"></script>'),
    page("Forum", f"<noscript>{PARAGRAPH * 3}</noscript>{APP}"),
    page("Streamed", f'<div hidden id="S:0">{PARAGRAPH * 12}</div>{APP}'),
    page("Contact us", "<h1>Contact</h1>" + CONTACT),
    page("Newsletter", '<input type="email"><p>Confirm you are human</p><div class="h-captcha">'),
    page("Bakery", "<h1>Corner Bakery</h1><p>Open daily from seven.</p>" + BANNER),
    page("Bakery", "<h1>Bakery</h1><p>Open daily.</p>" + BANNER),
    page("Bakery", "<h1>Corner Bakery</h1>" + PARAGRAPH + f"<aside>{SIGN_IN}</aside>"),
    page("Chess club", MENU + "<h1>Chess club</h1>" + PARAGRAPH + "<h3>Login</h3>" + SIGN_IN),
    page("Create an account", SIGN_IN),
    page("Bakery", '<p>Open daily.</p><p style="display: none">Access denied</p>'),
    page("Bakery", '<p>Open daily.</p><script>alert("You have been blocked")</script>'),
    page("Bakery", "<p>Open daily.</p><!-- <h1>Access denied</h1> -->"),
    page(
        "Bakery", '<p>Open daily.</p><script src="/cdn-cgi/challenge-platform/scripts/jsd/main.js">'
    ),
    page("Bakery", '<p>Open daily.</p><script src="https://js.datadome.co/tags.js"></script>'),
    page(
        "Bakery",
        "<h1>Corner Bakery</h1>" + PARAGRAPH + CONTACT + "<p>Something went wrong, try again</p>",
    ),
    page("Verify your email", "<p>Please open the link in your browser to continue.</p>"),
    page("Queue", "<p>Three jobs are running. Please contact us for more workers.</p>"),
    page("Forbidden Planet", "<p>Sold out. Please try again on Friday, or contact us.</p>"),
    page("Surgery", "<h1>Our surgery</h1><p>Please take a seat in the waiting room.</p>"),
    page("Payment", "<h1>Please wait</h1><p>You will be redirected in a few seconds.</p>"),
    page("Form", '<input id="name"><script>start()</script>'),
    page("Bees", "<p>Our forum.</p>" + SIGN_IN + '<li><a href="/t">Swarm season thread</a>' * 10),
    page("API", "<h1>Rate limits</h1><p>If you send too many requests in a minute, wait.</p>"),
    page("Are you a robot?", "<h1>Are you a robot? A short past of a test</h1>" + PARAGRAPH * 2),
    page(
        "Errors",
        "<h2>401 Unauthorized</h2><p>The key is missing, or it has been revoked.</p>"
        "<h2>403 Forbidden</h2><p>You do not have permission to access this resource.</p>"
        "<h2>404 Not Found</h2><p>No resource has that name.</p>",
    ),
    page("Kettle", "<h1>Steel kettle</h1>" + PARAGRAPH + "<p>Red: not available in your area</p>"),
    page("Who am I", "<p>Your IP address: 192.0.2.1</p><p>User agent: curl</p><p>No proxy.</p>"),
    page("List", "<p>Please confirm you want to leave. Click the button to continue.</p>"),
    page("Pay", "<p>Opening a secure connection. You will be redirected in a few seconds.</p>"),
    page("Jigsaw", "<p>Drag the pieces to solve the puzzle, or try again later.</p>"),
    page("Robots", "<h1>Build a robot</h1><p>Press the button, and check your connection.</p>"),
    page("Gate 4", "<h1>Airport guide</h1><p>The security check takes a moment.</p>"),
    page("Banned books", '<img src="/shelf.jpg">'),
    page("Bakery", "<h1>Corner Bakery</h1><p>Open daily.</p><script src=/antibot.js></script>"),
    page("Page 403", "<p>page 403</p>"),
    page("Start", '<script>count()</script><a href="/next">next</a>'),
    page("Bakery", "<p>Open daily.</p><div>We use cookies. <button>Accept</button></div>"),
    page("API", "<h1>429 Too Many Requests</h1><p>The API returns 429 above ten a second.</p>"),
    page("CAPTCHA", "<h1>CAPTCHA</h1><p>A CAPTCHA is a test that deters bots.</p>"),
    page(
        "Shield", "<h1>Guard a shop</h1><p>We detected and blocked many bots on your network.</p>"
    ),
    page("Intranet", "<p>Unauthorized access is prohibited. Contact the helpdesk.</p>"),
    page("News", "<p>A court has blocked access to an encyclopedia, its editors said.</p>"),
    page("新闻", "<p>警方检测到一款恶意软件，已有多个网站受到影响。</p>"),
    page("Shop", MENU + '<p>Open daily.</p><script src="/_sec/cp_challenge/s.js"></script>'),
    page("Shop", '<p>Open daily.</p><a href="https://jobs.test/authwall?trk=x">Follow us</a>'),
    page("Shop", '<p>Open daily.</p><nav><a href="/s">Subscribers only</a></nav>'),
    page("Swap", "<h1>Swap your holiday</h1>" + PARAGRAPH + "<h1>Member login</h1>" + SIGN_IN),
    page("Homes", f'<div style="display: none">{PARAGRAPH * 3}</div>{APP}'),
    page("Forbidden City", "<h1>Forbidden City</h1><p>Open from half past eight.</p>"),
    page("Peugeot 404", "<h1>Peugeot 404</h1><p>One owner, 1964, runs well.</p>"),
    page("Forbidden", "<h1>Forbidden</h1>" + PARAGRAPH * 2),
    page("Access Denied", "<h1>Access Denied</h1>" + PARAGRAPH * 4),
    page("Just a moment", "<h1>Just a moment</h1>" + PARAGRAPH * 4),
    page("Maintenance", "<h1>Maintenance</h1><p>Oil the chain monthly and check the tyres.</p>"),
    page(
        "Blocked drains",
        "<h1>Blocked drains</h1><p>Call us. If the problem persists, we return.</p>",
    ),
    page("Travel", "<h1>Bridge closed today</h1><p>Access to the old bridge is blocked.</p>"),
    page("Security", "<p>We audit your network and your firewall for suspicious activity.</p>"),
    page("Status", "<h1>All systems operational</h1><p>No errors. Last maintenance: May.</p>"),
    page("Search", "<h1>Search results</h1><p>No results for heron.</p>"),
    page("Thanks", "<h1>Thank you</h1><p>Your request has been received. Reference number 7.</p>"),
    page(
        "Cookie policy",
        "<h1>Cookie policy</h1><p>We use cookies. You may accept or reject ads "
        "and tracking in your browser.</p>" + PARAGRAPH,
    ),
    page(
        "Flood",
        "<h1>The flood</h1>" + PARAGRAPH + "<p>Subscribe to our newsletter. Log in to comment.</p>",
    ),
    page(
        "Flood", PARAGRAPH * 40 + '<div class="paywall"><p>Subscribe to continue reading</p></div>'
    ),
    page(
        "The trouble with CAPTCHAs",
        '<h1>The trouble with CAPTCHAs</h1><p>Pages that say "verify you are human" or “Checking '
        "your browser before accessing” keep out bots, and many a human too.</p>",
    ),
    page(
        "CAPTCHAs at thirty",
        "<h1>CAPTCHAs at thirty</h1><p>A CAPTCHA asks you to prove you are not a robot. The test "
        "keeps automated traffic away from sign-up forms, and it has grown harder each year as "
        "bots learnt to read.</p><p>Newer ones spend a second checking your browser, then decide "
        "whether to show a puzzle. If that fails, you are blocked, and the page gives little more "
        "than a reference number to quote.</p>",
    ),
    page(
        "How to fix 403 Forbidden",
        "<h1>How to fix 403 Forbidden</h1><h2>403 Forbidden</h2><p>You don't have permission to "
        "access this resource: so says the server when a file's mode is wrong. Change the mode, "
        "reload your browser and try again. If the problem persists, contact the admin.</p>",
    ),
    page(
        "404 Not Found - HTTP reference",
        "<h1>404 Not Found</h1><p>The 404 status code indicates that the server cannot find the "
        "requested resource. It does not say whether the absence is for good.</p><h2>Syntax</h2>"
        "<pre>HTTP/1.1 404 Not Found</pre><p>Use 410 for a resource that will not return.</p>",
    ),
    page(
        "Spotting challenges",
        "<h1>Spotting challenges</h1><p>Look for this:</p><pre>&lt;script&gt;window._cf_chl_opt"
        "\nPlease verify you are a human</pre>",
    ),
    page(
        "Court blocks a streaming site",
        '<h1>Court blocks a streaming site</h1><time datetime="2026-01-01">Today</time><p>The '
        "website has been blocked by a court order, the ministry announced on Monday.</p>",
    ),
    page(
        "验证码的历史",
        "<h1>验证码的历史</h1><p>验证码最早用于区分人和机器。网站常常显示“请完成安全验证”，"
        "让访客拖动滑块，以此拦截自动程序。随着识别技术的进步，这类测试变得越来越难。</p>",
    ),
]


@pytest.mark.parametrize(
    ("outcome", "html"),
    [(outcome, html) for outcome, pages in NOT_CONTENT.items() for html in pages],
    ids=lambda value: value[-90:],
)
def test_what_is_not_content(outcome, html):
    verdict = judge(html)
    assert verdict.outcome == outcome
    assert verdict.reason
    assert verdict.evidence


@pytest.mark.parametrize("html", CONTENT, ids=lambda html: html[:90])
def test_content(html):
    verdict = judge(html)
    assert verdict.outcome == "ok", verdict.evidence


@pytest.mark.parametrize(
    ("status", "headers", "html", "outcome"),
    [
        (401, {}, "", "login"),
        (402, {}, WALL, "payment"),
        (403, {}, "", "wall"),
        (404, {}, ARTICLE, "not_found"),
        (410, {}, "", "not_found"),
        (429, {}, "", "rate_limited"),
        (418, {}, "", "error"),
        (500, {}, "<h1>Not found</h1>", "error"),
        (302, {}, "<h1>Access denied</h1>", "ok"),
        (503, {}, WALL, "wall"),
        (429, {}, WALL, "wall"),
        (406, {}, "<h1>Request blocked</h1>", "wall"),
        (429, {}, "<h1>Access denied</h1>", "rate_limited"),
        (401, {}, "<h1>Access denied</h1>", "login"),
        (403, {}, page("Sign in", SIGN_IN), "login"),
        (403, {}, page("App", APP), "wall"),
        (403, {"x-ratelimit-remaining": "0"}, "", "rate_limited"),
        (403, {"x-ratelimit-remaining": "0"}, "<h1>Forbidden</h1>", "rate_limited"),
        (403, {"x-ratelimit-remaining": "10"}, "", "wall"),
        (200, {"server": "AkamaiGHost", "x-datadome": "protected"}, "<h1>Hello</h1>", "ok"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_status_and_page_together(status, headers, html, outcome):
    assert judge(html, status, headers).outcome == outcome


@pytest.mark.parametrize(
    ("html", "outcome"),
    [
        ('<title>App</title><script src="/a.js"></script><div id="root">', "ok"),
        ("<title>Access Denied</title><h1>Access Denied</h1>", "ok"),
        ('<script src="/a/ips.js?x=1"></script>', "ok"),
        (page("Sign in", SIGN_IN), "ok"),
        (WALL, "wall"),
        ("<title>Access Denied</title><p>You have been blocked.</p>", "wall"),
    ],
)
def test_the_start_of_a_page_is_not_taken_for_a_short_page(html, outcome):
    assert CLASSIFIER.of_page(head(), html, whole=False).outcome == outcome


@pytest.mark.parametrize(
    ("kind", "text", "outcome"),
    [
        ("text/plain", "error code: 1020", "wall"),
        ("text/plain", "Too Many Requests", "rate_limited"),
        ("text/plain", "User-agent: *\nDisallow: /captcha", "ok"),
        ("text/plain", "12:00 access denied\n" * 500, "ok"),
        ("application/octet-stream", "<h1>Access denied</h1>", "wall"),
        ("application/octet-stream", "12:00 access denied", "ok"),
        ("text/markdown", "# Access denied", "wall"),
        ("text/markdown", "---\ntitle: Shop\n---\n\nPlease verify you are a human.", "wall"),
        ("text/markdown", "# Log lines\n\n```\nYou have been blocked\n```", "ok"),
        ("text/markdown", "# Access denied\n\n" + PARAGRAPH * 30, "ok"),
    ],
    ids=lambda value: value[:30],
)
def test_text_that_is_not_html(kind, text, outcome):
    assert CLASSIFIER.of_page(head(headers={"content-type": kind}), text).outcome == outcome
