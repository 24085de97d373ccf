"""JavaScript that runs in a page. Each file is one function, which may call those of `_SHARED`.

All but `timers.js` run in an isolated world, which `cdp/worlds.py` describes.
"""

from functools import cache
from pathlib import Path

_SHARED = ("sight", "generated", "spacing", "restyling")


@cache
def page_script(name: str) -> str:
    main = _source(name)
    shared = (f"const {each} = (\n{_source(each)}\n);" for each in _SHARED if f"{each}(" in main)
    return f"(...given) => {{ {' '.join(shared)} return (\n{main}\n)(...given); }}"


def _source(name: str) -> str:
    return (Path(__file__).parent / f"{name}.js").read_text("utf-8")
