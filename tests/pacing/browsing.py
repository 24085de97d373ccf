"""A page of the web's median size, and a Chromium to load it."""

import base64
import hashlib
import shutil

from aiohttp import web
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from gateway.net.ca import CertificateAuthority
from tests.doors.console.chromium import LIGHT

IMAGE = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'


def big_page(origin):
    """A page and its 70 assets, all of them under a disallowed path."""
    origin.robots("User-agent: *\nDisallow: /static/")
    parts = ['<link rel="icon" href="data:,"><script>loaded = 0</script>']
    for n in range(10):
        origin.page(f"/static/{n}.css", "p {}", type="text/css")
        origin.page(f"/static/{n}.js", "loaded++", type="text/javascript")
        origin.route(f"/static/data/{n}", lambda _: web.json_response(1))
        parts += (
            f'<link rel="stylesheet" href="/static/{n}.css" onload="loaded++">',
            f'<script src="/static/{n}.js"></script>',
            f"<script>fetch('/static/data/{n}').then(r => loaded += r.ok)</script>",
        )
    for n in range(40):
        origin.page(f"/static/{n}.svg", IMAGE, type="image/svg+xml")
        parts.append(f'<img src="/static/{n}.svg" onload="loaded++">')
    origin.page("/", "<!doctype html><title>Shop</title>" + "".join(parts))


def chromium(playwright, gateway):
    return playwright.chromium.launch(
        executable_path=shutil.which("chromium"),
        proxy={"server": gateway.url, "username": "default", "password": gateway.token()},
        args=[
            f"--ignore-certificate-errors-spki-list={_pin(CertificateAuthority(gateway.home).certificate)}",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            *LIGHT,
        ],
    )


def _pin(certificate):
    der = certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return base64.b64encode(hashlib.sha256(der).digest()).decode()
