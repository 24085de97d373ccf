"""Large inputs, made from an installed package's files and from Python's own manual."""

import gzip
import html
import io
import json
import lzma
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from pydoc_data.topics import topics

import openpyxl
import pptx
from PIL import Image

from gateway.util.zstd import zstd
from tests.fetch.extract import files, samples

SMALL_JSON = json.dumps([{"id": n, "text": "some ordinary words"} for n in range(25)]).encode()
_CHAPTERS = {name: text.split("\n\n") for name, text in topics.items()}
FIRST_WORDS = "Assert statements"


@cache
def _files(package: str) -> dict[str, bytes]:
    root = Path(find_spec(package).origin).parent
    paths = (p for p in sorted(root.rglob("*")) if p.is_file() and p.suffix != ".pyc")
    return {str(path.relative_to(root.parent)): path.read_bytes() for path in paths}


@cache
def _tar(package: str) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, data in _files(package).items():
            (entry := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _chat(package: str) -> bytes:
    """As an agent sends source files to a model."""
    sources = (data for name, data in _files(package).items() if name.endswith(".py"))
    messages = [{"role": "user", "content": each.decode(errors="replace")} for each in sources]
    return json.dumps({"model": "any", "messages": messages}).encode()


def _gzipped_files(package: str) -> bytes:
    return files.zipped({f"{n}.gz": gzip.compress(d, 6) for n, d in _files(package).items()})


def _pack(package: str) -> bytes:
    with tempfile.TemporaryDirectory() as work:
        for n, data in enumerate(_files(package).values()):
            Path(work, str(n)).write_bytes(data)
        script = "git init -q; git add .; git write-tree | git pack-objects -q --revs --stdout"
        return subprocess.check_output(["sh", "-ec", script], cwd=work)


# Each kind's media type, and how it is made of a package.
BODIES: dict[str, tuple[str, Callable[[str], bytes]]] = {
    "large JSON": ("application/json", _chat),
    "plain data": ("application/octet-stream", lambda name: b"".join(_files(name).values())),
    "wheel": ("application/zip", lambda name: files.zipped(_files(name))),
    "wheel of gzipped files": ("application/zip", _gzipped_files),
    "tar.gz": ("application/gzip", lambda name: gzip.compress(_tar(name), 6)),
    "tar.zst": ("application/zstd", lambda name: zstd.compress(_tar(name))),
    "tar.xz": ("application/x-xz", lambda name: lzma.compress(_tar(name), preset=1)),
    "git pack": ("application/x-git-packed-objects", _pack),
}


@cache
def body(kind: str, package: str) -> bytes:
    return BODIES[kind][1](package)


def manual_as_html() -> str:
    chapters = (
        f"<h2>On {name}</h2>" + "".join(f"<p>{html.escape(each)}</p>" for each in paragraphs)
        for name, paragraphs in _CHAPTERS.items()
    )
    return f"<!doctype html><title>Python</title><main>{''.join(chapters)}</main>"


def manual_as_docx() -> bytes:
    paragraphs = [each for chapter in _CHAPTERS.values() for each in chapter][:500]
    return files.docx("".join(f"<w:p>{files.run(html.escape(p))}</w:p>" for p in paragraphs))


def manual_as_pdf() -> bytes:
    text = "\n".join(topics.values()).encode("ascii", "ignore").decode()
    lines = text.translate({ord(mark): f"\\{mark}" for mark in "\\()"}).splitlines()
    # The sample's page holds one string, so each line ends it and begins the next lower down.
    return samples.pdf(*(") Tj 0 -14 Td (".join(lines[n : n + 14]) for n in range(0, 420, 14)))


def manual_as_xlsx() -> bytes:
    book, lines = openpyxl.Workbook(), "\n".join(topics.values()).splitlines()
    for number, line in enumerate(lines[:2000]):
        book.active.append([number, f" {line}", len(line) / 80])  # no line is taken for a formula
    return files.saved(book)


def manual_as_pptx() -> bytes:
    deck = pptx.Presentation()
    for name, paragraphs in list(_CHAPTERS.items())[:50]:
        title, text = deck.slides.add_slide(deck.slide_layouts[1]).placeholders
        title.text, text.text = name, "\n".join(paragraphs[:3])
    return files.saved(deck)


def photograph() -> bytes:
    return files.saved(
        Image.effect_noise((400, 300), 40).resize((4000, 3000)).convert("RGB"), "JPEG"
    )


def sitemap(site: str) -> str:
    entries = "".join(f"<url><loc>{site}item-{n}</loc></url>" for n in range(10_000))
    return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'
