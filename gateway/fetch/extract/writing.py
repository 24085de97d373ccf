"""An element written out as Markdown or plain text."""

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.document import Unreadable
from gateway.fetch.extract.regions import drop

_LINE_NUMBERS = (
    ":is(td.linenos, td.gutter, td.rouge-gutter, td.lntd:first-child:not(:only-child)):has(pre),"
    " pre :is(.linenos, .lineno)"
)
_TABLE_PARTS = {"thead", "tbody", "tfoot", "tr", "td", "th", "caption"}
_BREAK = LexborHTMLParser("<p></p>")


def write(region: LexborNode, *, markdown: bool) -> str:
    drop(region.css(_LINE_NUMBERS))
    for table in [table for table in region.css("table") if table != region and _is_layout(table)]:
        _dissolve(table)
    for node in reversed(region.css(":is(a, li):not(:has(img, li, input)):not(pre *)")):
        if not node.text().strip():  # it would come out as an empty link or bullet
            node.replace_with(" ")
    if (text := _convert(region, markdown)) is None:
        # Tags that are never closed nest without end. Browsers flatten them too.
        for node in region.css("div, section, center, blockquote, span, font, b, i"):
            if node != region:
                _unwrap(node, block=node.tag not in ("span", "font", "b", "i"))
        if (text := _convert(region, markdown)) is None:
            raise Unreadable("too_deep", "The page is nested too deeply to be read in full.")
    return text


def _is_layout(table: LexborNode) -> bool:
    """Whether it holds what a Markdown table, with its one line to a row, would ruin."""
    if any(inner != table for inner in table.css("table")):
        return True
    code = any("\n" in block.text().strip() for block in table.css("pre"))
    prose = table.css_first("th") is None and table.css_first("h1, h2, p + p, pre") is not None
    return code or prose or table.attrs.get("role") == "presentation"


def _dissolve(table: LexborNode) -> None:
    parts = [table]
    for part in parts:
        parts += [child for child in part.iter() if child.tag in _TABLE_PARTS]
    for part in parts:
        _unwrap(part, block=True)


def _unwrap(node: LexborNode, *, block: bool) -> None:
    if block and (gap := _BREAK.css_first("p")):
        node.insert_before(gap)
    node.unwrap(delete_empty=True)


def _convert(region: LexborNode, markdown: bool) -> str | None:
    """None if the converter left out what lies too deep."""
    options = ConversionOptions(
        output_format="markdown" if markdown else "plain",
        compact_tables=True,
        extract_metadata=False,
        hidden_content="reachable",
        inline_data_media="alt_text_only",
        preprocessing=PreprocessingOptions(enabled=False),
    )
    result = convert(region.html or "", options)
    if any(str(warning.kind) == "depth_limit_exceeded" for warning in result.warnings):
        return None
    return (result.content or "").strip()
