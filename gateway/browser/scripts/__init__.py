"""JavaScript that runs in a page. Each file is one function, which may call those of `_SHARED`."""

from functools import cache
from pathlib import Path

_SHARED = ("sight", "generated", "spacing", "restyling")


@cache
def page_script(name: str) -> str:
    return page_function(_source(name))


def page_function(main: str) -> str:
    """`main`, with `dom` and a `document` that is read through it. `dom.js` says why."""
    names = ("dom", *(each for each in _SHARED if f"{each}(" in main))
    shared = " ".join(f"const {each} = (\n{_source(each)}\n);" for each in names)
    # An old page may have a `Node` of its own.
    shared += " const document = dom(window.document), {ELEMENT_NODE, TEXT_NODE} = document;"
    return f"(...given) => {{ {shared} return (\n{main}\n)(...given); }}"


@cache
def _source(name: str) -> str:
    return (Path(__file__).parent / f"{name}.js").read_text("utf-8")
