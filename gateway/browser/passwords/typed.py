"""What a session remembers of the secrets that were typed into it."""

from pathlib import Path
from typing import TYPE_CHECKING

from gateway.browser.errors import conflict
from gateway.model.outcome import Refusal
from gateway.secrets.mask import Mask, Stream
from gateway.secrets.packed import is_packed_in

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext

_REMEMBERED = 64
_PIECE = 2**18
_SHORTEST = 6  # a shorter value is hidden in its field only, as it could be any word or price


class TypedSecrets:
    """The values, for hiding them, and whether the browser may still hold one."""

    def __init__(self) -> None:
        # Set until the browser restarts: a value lingers in history, heaps and sent bodies.
        self.context: BrowserContext | None = None
        self.origins: set[str] = set()
        self.values: list[str] = []
        self._short: set[str] = set()
        self._mask: Mask | None = None

    def add(self, context: "BrowserContext", origin: str, value: str) -> None:
        self.context = context
        self.origins.add(origin)
        if len(value) < _SHORTEST:
            self._short.add(value)
        elif value not in self.values:
            self.values = [*self.values[-_REMEMBERED:], value]
            # A row of one-character boxes is read out with spaces between them.
            self._mask = Mask([*self.values, *map(" ".join, self.values)])

    def hide(self, text: str) -> str:
        return self._mask.text(text) if self._mask else text

    def hide_bytes(self, data: bytes) -> bytes:
        return self.hide(data.decode("latin-1")).encode("latin-1")

    def hide_in_file(self, path: Path) -> None:
        """Blocks. In a file that is not text, a short value could be any of its bytes."""
        if not self._mask:
            return
        with path.open("rb") as source, path.open("r+b") as target:  # lengths never change
            piece = source.read(_PIECE)
            binary = b"\0" in piece or piece.startswith(b"%PDF")
            stream = Stream(Mask(self.values).distinctive if binary else self._mask)
            while piece:
                target.write(stream.feed(piece))
                piece = source.read(_PIECE)
            target.write(stream.end())

    def are_packed_in(self, path: Path) -> bool:
        """Blocks. In an archive, a value cannot be hidden."""
        if not (mask := Mask(self.values).distinctive):
            return False
        with path.open("rb") as file:
            return is_packed_in(file, mask)

    def are_in(self, text: str) -> bool:
        return text in self._short or self.hide(text) != text


def secret_in_page(what: str = "no CDP client or imported storage is admitted") -> Refusal:
    return conflict(
        "secret_in_page",
        f"A secret that `fill` typed is in the page, so {what}.",
        "Send the form, empty the field or leave the page first.",
    )
