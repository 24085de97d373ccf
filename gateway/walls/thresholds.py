"""The scales that the rules measure a page by. A threshold of one rule alone stands by that rule.

All were tuned on saved pages: after a change, run benchmarks/walls.py.
"""


class Chars:
    """Amounts of text, in Latin letters."""

    BUTTON = 30
    CAPTION = 60
    LINE = 80
    PARAGRAPH = 120  # a block of this size is prose
    TWO_LINES = 150
    MESSAGE = 170
    APOLOGY = 200
    SHORT_NOTICE = 300
    NOTICE = 400
    INTRODUCTION = 600
    LONG_NOTICE = 700
    FORM_HELP = 900
    TEASER = 1200
    SITE_FRAME = 2500
    LONGEST_NOTICE = 3000


class Links:
    """Numbers of links, by how much of a site stands around the text."""

    STRAY = 2
    FEW = 8
    BARE_PAGE = 12
    FOOTER = 15
    MENU = 25
    SITE_FRAME = 40
    FRONT_PAGE = 100
    PORTAL = 150


class Scripts:
    """Numbers of scripts."""

    FEW = 4
    SOME = 6
    MANY = 8
    APPLICATION = 15


class Pictures:
    """Numbers of pictures, videos and frames."""

    LOGOS = 2
    FEW = 5
    SOME = 8
    MANY = 12
    FRONT_PAGE = 20
