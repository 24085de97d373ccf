"""Which of a PDF page's strings no reader sees: unpainted, tiny, clipped, covered or faint.

Text on or under anything but a plain box counts as seen.
"""

from bisect import bisect_left

from gateway.fetch.extract.ink import WHITE, Ink
from gateway.fetch.extract.pdf.areas import Area, around
from gateway.fetch.extract.pdf.canvas import Canvas, String

_SCAN = 0.3  # of a page, in pictures
_CAPTION = 200  # glyphs
_MOST_TESTS = 2_000_000  # of a string against a shape


def unseen(canvas: Canvas) -> set[int]:
    """The numbers of the runs that are not seen."""
    strings = dict(enumerate(canvas.strings))
    grounds = {WHITE} | {shape.colour for shape in canvas.shapes if shape.even}
    faint = {each.colour for each in strings.values()}
    if len(faint) * len(grounds) < _MOST_TESTS / 10:
        faint = {x for x in faint if any(Ink(colour=x, ground=each).faint for each in grounds)}
    clear = {n for n, each in strings.items() if Ink(colour=each.colour, ground=None).faint}
    doubted = [n for n, each in strings.items() if each.colour in faint and n not in clear]
    most = _MOST_TESTS // (len(canvas.shapes) + 1)
    found = {n for n in doubted[:most] if _is_faint(canvas, strings[n])}
    # A scan's words are unpainted text on its picture, and so are those of drawn letters.
    if len(found | clear) == len(strings) or _pictures(canvas):
        drawn = [shape.area for shape in canvas.shapes if not shape.even]
        tested = sorted(clear)[: _MOST_TESTS // (len(drawn) + 1)]
        clear = {n for n in tested if not any(map(strings[n].area.meets, drawn))}
    found |= {n for n in clear if not _is_outlined(canvas, n)}
    return found | _covered(canvas) | {n for n, each in strings.items() if each.lost}


def is_pictured(canvas: Canvas) -> bool:
    """Whether it is largely a picture that no text stands for, such as a scan with a stamp."""
    if not (pictures := _pictures(canvas)):
        return False
    whole = around([corner for area in pictures for corner in (area[:2], area[2:])])
    on = [n for n, each in enumerate(canvas.strings) if each.area.meets(whole)]
    # Unpainted words are a scan's own, and white ones make it a backdrop.
    faint = any(Ink(colour=canvas.strings[n].colour).faint for n in on)
    return not faint and sum(len(canvas.runs[n].glyphs) for n in on) < _CAPTION


def _pictures(canvas: Canvas) -> list[Area]:
    """Nothing, unless they are a large part of the page."""
    areas = [shape.area for shape in canvas.shapes if shape.picture]
    return areas if sum(area.size for area in areas) > canvas.page.size * _SCAN else []


def _is_outlined(canvas: Canvas, number: int) -> bool:
    """Browsers draw graded or outlined letters as a shape, and then write them unpainted."""
    area, _, over, _ = canvas.strings[number]
    if not over or (last := canvas.shapes[over - 1]).even or last.picture:
        return False
    lines = 5 if last.blended else 1.5  # a mask of the letters is as large as their paragraph
    middle = ((area.left + area.right) / 2, (area.bottom + area.top) / 2)
    low = last.area.top - last.area.bottom < lines * canvas.runs[number].size
    return low and last.area.holds(around([middle]))


def _covered(canvas: Canvas) -> set[int]:
    """Under a plain box that was painted later, as in a correction or a redaction."""
    boxes = [
        (n, x.area) for n, x in enumerate(canvas.shapes) if x.even and x.area[3] - x.area[1] > 2
    ]
    most, found = _MOST_TESTS // (len(boxes) + 1), set()
    for number, (area, colour, over, _) in enumerate(canvas.strings[:most]):
        area = area._replace(top=area.top + 0.1 * canvas.runs[number].size)  # tops can be read
        painted = not colour or colour[3]  # a scan's words may be under its picture's ground
        if painted and any(box.holds(area) for _, box in boxes[bisect_left(boxes, (over,)) :]):
            found.add(number)
    return found


def _is_faint(canvas: Canvas, string: String) -> bool:
    if any(x.blended and x.area.meets(string.area) for x in canvas.shapes[string.over :]):
        return False
    for shape in reversed(canvas.shapes[: string.over]):
        if shape.area.meets(string.area):
            if not Ink(colour=string.colour, ground=shape.colour).faint:
                return False
            if shape.even and shape.area.holds(string.area):
                return True
    return Ink(colour=string.colour).faint
