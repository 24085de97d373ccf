"""A Word document. mammoth makes HTML of it, which is then read like any page."""

import re
from dataclasses import replace
from html import escape

import mammoth
from lxml import etree

from gateway.fetch.extract.document import Document, Job
from gateway.fetch.extract.office.package import Package, limit_tags
from gateway.fetch.extract.page import read_page

_STORIES = re.compile(r"word/(?:document\d*|footnotes|endnotes)\.xml")
_STYLES = "p[style-name='Title'] => h1:fresh\ncomment-reference => sup"
# These only change the look. They are most of a file, and mammoth is slow over each.
_LOOKS = "rFonts sz szCs bCs iCs lang color noProof spacing ind jc shd kern proofErr tcW tcBorders"
_MOST_ELEMENTS = 300_000
_NOT_READ = {
    "oMath": "[Formula, not shown]",
    "chart": "[Chart, not shown]",
    "relIds": "[Diagram, not shown]",
}


def read(job: Job, package: Package) -> Document:
    hidden = elements = 0
    for name in filter(_STORIES.fullmatch, package.parts):
        story = package.tree(name)
        etree.strip_elements(story, *(f"{{*}}{tag}" for tag in _LOOKS.split()))
        limit_tags(elements := elements + int(story.xpath("count(//*)")), _MOST_ELEMENTS)
        hidden += _drop_hidden(story)
        _name_missing(story)
        package.parts[name] = etree.tostring(story)
    html = mammoth.convert_to_html(
        package.file(),
        style_map=_STYLES,
        include_embedded_style_map=False,
        external_file_access=False,
        convert_image=mammoth.images.img_element(lambda _: {}),  # which leaves its description
    ).value
    document = read_page(replace(job, format="markdown", whole_page=True), html + _margins(package))
    document.html, document.brief = "", False  # it is not a page, to be judged or to forward
    document.hidden_chars += hidden
    return document


def _drop_hidden(story: etree.Element) -> int:
    count = 0
    for mark in story.findall(".//{*}r/{*}rPr/{*}vanish"):
        if not {"0", "false", "off"} & set(mark.values()):
            run = mark.getparent().getparent()
            count += len("".join(run.itertext()))
            run.clear()
    return count


def _name_missing(story: etree.Element) -> None:
    """mammoth passes over these in silence."""
    word = f"{{{etree.QName(story).namespace}}}"
    for name, label in _NOT_READ.items():
        for node in story.findall(f".//{{*}}{name}"):
            for paragraph in list(node.iterancestors(f"{word}p"))[-1:]:
                run = etree.Element(f"{word}r")
                etree.SubElement(run, f"{word}t").text = label
                while node.getparent() is not paragraph:
                    node = node.getparent()
                node.addprevious(run)


def _margins(package: Package) -> str:
    """Headers and footers, once each. They say such things as "Draft"."""
    names = filter(re.compile(r"word/(?:header|footer)\d*\.xml").fullmatch, package.parts)
    lines: dict[str, None] = {}
    for story in map(package.tree, names):
        _drop_hidden(story)
        for paragraph in story.iter("{*}p"):
            lines["".join(paragraph.itertext("{*}t")).strip()] = None
    return "".join(f"<p>Header or footer: {escape(line)}</p>" for line in lines if line)
