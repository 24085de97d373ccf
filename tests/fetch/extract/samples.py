"""Pages and files written for the tests."""

import io

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

PARAGRAPHS = [
    f"In week {n} the harbour pilots logged the depth of the channel at every buoy, and found "
    f"that the sandbank had moved {n * 3} metres east since the winter storms began to ease."
    for n in range(1, 9)
]
MENU = "".join(f'<li><a href="/section/{n}">Section {n}</a></li>' for n in range(8))
ARTICLE = f"""<!doctype html><html lang="en"><title>The moving sandbank</title>
<header><a href="/">Harbour Times</a><nav><ul>{MENU}</ul></nav></header>
<div class="cookie-banner">We use cookies to measure our audience. <button>Accept</button></div>
<div class="layout"><div class="story"><h1>The moving sandbank</h1>
<p>See the <a href="charts/2026">new chart</a> before you sail, say the pilots of the harbour.</p>
{"".join(f"<p>{text}</p>" for text in PARAGRAPHS)}
<div class="share-buttons"><a href="/share">Share this story</a></div></div>
<div class="rail"><h3>Most read</h3><a href="/a">Ferry fares rise again in the spring</a>
</div></div>
<footer>Copyright Harbour Times</footer>
<script>var tracker = "not text";</script>"""
SHELL = '<!doctype html><title>App</title><div id="root"></div><script src="/app.js"></script>'
WALL = """<!doctype html><title>Just a moment...</title><h1>Checking your browser</h1>
<p>Verify you are human by completing the action below. Enable JavaScript and cookies to continue
<script src="/cdn-cgi/challenge-platform/h/b/orchestrate/chl_page/v1"></script>"""


def pdf(*pages, title=None, password=None):
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages:
        page = writer.add_blank_page(400, 400)
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        stream = DecodedStreamObject()
        stream.set_data(f"BT /F1 12 Tf 20 200 Td ({text}) Tj ET".encode())
        page.replace_contents(stream)
    if title:
        writer.add_metadata({"/Title": title})
    if password:
        writer.encrypt(password)
    writer.write(file := io.BytesIO())
    return file.getvalue()
