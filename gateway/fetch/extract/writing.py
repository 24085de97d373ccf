"""An element written out as Markdown or plain text."""

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from selectolax.lexbor import LexborNode

from gateway.fetch.extract.document import Unreadable
from gateway.fetch.extract.nodes import drop, outermost
from gateway.fetch.extract.tables import prepare_tables, unwrap

_LINE_NUMBERS = (
    ":is(td.linenos, td.gutter, td.rouge-gutter, td.lntd:first-child:not(:only-child)):has(pre),"
    " pre :is(.linenos, .lineno)"
)
_MOST_QUOTED = 32  # levels


def write(region: LexborNode, *, markdown: bool) -> str:
    for image in region.css('img[src=""]'):
        image.replace_with(f" {image.attrs['alt']} ")  # or it would join the numbers beside it
    drop(region.css(_LINE_NUMBERS))
    prepare_tables(region)
    _flatten_quotes(region)
    for node in reversed(region.css(":is(a, li):not(:has(img, li, input)):not(pre *)")):
        if not node.text().strip():  # it would come out as an empty link or bullet
            node.replace_with(" ")
    if (text := _convert(region, markdown)) is None:
        # Tags that are never closed nest without end. Browsers flatten them too.
        for node in region.css("div, section, center, blockquote, span, font, b, i"):
            if node.mem_id != region.mem_id:
                unwrap(node, block=node.tag not in ("span", "font", "b", "i"))
        if (text := _convert(region, markdown)) is None:
            raise Unreadable("too_deep", "The page is nested too deeply to be read in full.")
    return text


def _flatten_quotes(region: LexborNode) -> None:
    """The converter writes all of a quotation or a listing again for each one around it."""
    inner = region.css("blockquote, pre")
    for _ in range(_MOST_QUOTED):
        outer = {node.mem_id for node in outermost(region, inner)}
        if not (inner := [node for node in inner if node.mem_id not in outer]):
            return
    for node in inner:
        unwrap(node, block=True)


def _convert(region: LexborNode, markdown: bool) -> str | None:
    """None if the converter left out what lies too deep."""
    options = ConversionOptions(
        output_format="markdown" if markdown else "plain",
        compact_tables=True,
        extract_metadata=False,
        hidden_content="reachable",
        include_blockquote_citations=False,
        inline_data_media="alt_text_only",
        preprocessing=PreprocessingOptions(enabled=False),
    )
    result = convert(region.html or "", options)
    if any(str(warning.kind) == "depth_limit_exceeded" for warning in result.warnings):
        return None
    return (result.content or "").strip()
