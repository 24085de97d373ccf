"""Archives within archives."""

from itertools import takewhile

from gateway.archives.allowances import ByteAllowance
from gateway.archives.readers import Archives, holds_an_archive

_DEPTH = 8  # where base64 counts as one
_LEAST_STEP = 16  # what a step counts for, so that empty files use up the allowance too


class Unpacker:
    """Gives the contents of a stream's archives, and of those within them, in small steps."""

    def __init__(self, allowance: ByteAllowance, *, pdfs: bool = False) -> None:
        self.unread = False  # a file was damaged, or one of these two holds:
        self.exceeded = False  # the allowance, the depth or the memory for one file
        self.sealed = ""  # tells apart the first file that is sound, but cannot be opened here
        self._allowance, self._pdfs = allowance, pdfs
        self._layers = [Archives(pdfs=pdfs)]

    @property
    def open(self) -> int:
        """The depth down to which the last file may go on."""
        return len(list(takewhile(lambda layer: layer.within_a_file, self._layers)))

    @property
    def memory(self) -> int:
        return sum(layer.memory for layer in self._layers)

    @property
    def lag(self) -> int:
        """How many of the last bytes pushed may hold content that has not been given yet."""
        return sum(layer.lag for layer in self._layers[: self.open + 1])

    def push(self, piece: bytes) -> None:
        if self._layers:
            self._layers[0].push(piece)

    def end(self) -> None:
        """Nothing more will come, so a reader that waits gives up what it holds to the others."""
        if self._layers:
            self._layers[0].end()

    def pull(self) -> tuple[int, bytes] | None:
        """What one step gives and its depth, from 1. None when it needs another `push`."""
        # The deepest goes first, so that no layer holds much more than a step.
        for depth in range(len(self._layers), 0, -1):
            layer = self._layers[depth - 1]
            if (piece := layer.pull()) is not None:
                piece = self._allowance.spend(piece, _LEAST_STEP)
                self._pass_down(depth, piece)
                self.sealed = self.sealed or layer.sealed
                self.exceeded = self.exceeded or layer.too_large
                self.unread = self.unread or self.exceeded or layer.unread
                return depth, piece
        return None

    def _pass_down(self, depth: int, piece: bytes) -> None:
        if self._allowance.left < 0:
            self.exceeded, self._layers = True, []
        elif depth == _DEPTH:
            self.exceeded = self.exceeded or holds_an_archive(piece)
        elif piece:
            if depth == len(self._layers):
                self._layers.append(Archives(pdfs=self._pdfs))
            if self._layers[depth - 1].within_a_file:
                self._layers[depth].push(piece)
            else:
                self._layers[depth].end()
