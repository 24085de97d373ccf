"""Git's data around a working folder (gitrepository-layout(5)).

Git is not asked, since an earlier command may have written its settings. For the same reason a
path named in a file counts only if it leads to git's data, and is written to only if that agrees.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SETTINGS = ("hooks", "config", "config.worktree", "commondir", "gitdir")
_ITSELF = ".\n"


def shared_data(working: Path) -> Path | None:
    """Where commits go, if the working folder is the root of a linked work tree."""
    own = _data_of(working)
    if not own or own.is_relative_to(working) or _named(own / "gitdir") != working / ".git":
        return None
    common = own.parent.parent
    if working.is_relative_to(common):  # its other work trees would be writable too
        return None
    return common if _named(own / "commondir") == common and _is_data(common) else None


def surroundings(working: Path) -> set[Path]:
    """The work trees and data of each repository that the working folder is in."""
    found = set()
    for tree in (working, *working.parents):
        if not (own := _data_of(tree)):
            continue
        found |= {tree, own}
        common = _named(own / "commondir") or own
        if _is_data(common):
            links = filter(None, map(_named, common.glob("worktrees/*/gitdir")))
            trees = {each.parent for each in (common, *links)}
            found |= {common, *(each for each in trees if _belongs(each, common))}
    return found


def settings(working: Path) -> list[Path]:
    """What tells git which programs to run, in the data that a command can write to."""
    link = [] if (working / ".git").is_dir() else [working / ".git"]
    return link + [folder / name for folder in _writable(working) for name in _SETTINGS]


@contextmanager
def settings_present(working: Path) -> Iterator[None]:
    """Only what exists can be made read-only, so what is missing is made, with no effect."""
    with ExitStack() as stack:
        for folder in _writable(working):
            if folder.stat().st_uid != os.getuid() and not os.access(folder, os.W_OK):
                continue
            if os.statvfs(folder).f_flag & os.ST_RDONLY:
                continue
            common = _named(folder / "commondir") or folder
            if "worktreeconfig" in _text(common / "config").lower():
                _make(folder / "config.worktree", "")
            if common == folder:
                _make(folder / "config", "")
                with suppress(FileExistsError):
                    (folder / "hooks").mkdir()
                stack.enter_context(_own_commondir(folder))
        yield


@contextmanager
def _own_commondir(folder: Path) -> Iterator[None]:
    """The last sandbox to end removes it. Sooner, the others would lose their mount on it."""
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        _make(folder / "commondir", _ITSELF)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _text(folder / "commondir") == _ITSELF:
                (folder / "commondir").unlink()
        os.close(lock)


def _writable(working: Path) -> Iterator[Path]:
    top = shared_data(working) or _data_of(working) or working / ".git"
    if top.is_dir() and (top.is_relative_to(working) or top == shared_data(working)):
        yield from _with_inner(top)


def _with_inner(folder: Path) -> Iterator[Path]:
    """`folder`, and the data of its linked work trees and submodules."""
    yield folder
    pending = [folder / "worktrees", folder / "modules"]
    for each in pending:
        if each.is_symlink() or not each.is_dir():
            continue
        if _is_data(each):
            yield from _with_inner(each)
        else:  # a submodule's name can have slashes
            pending += each.iterdir()


def _belongs(tree: Path, common: Path) -> bool:
    own = _data_of(tree)
    return bool(own and own.is_relative_to(common))


def _data_of(tree: Path) -> Path | None:
    found = _named(tree / ".git", "gitdir: ") or Path(os.path.realpath(tree / ".git"))
    return found if _is_data(found) else None


def _is_data(folder: Path) -> bool:
    marks = (folder / "objects", folder / "commondir")
    return os.path.isfile(folder / "HEAD") and any(map(os.path.exists, marks))


def _named(file: Path, prefix: str = "") -> Path | None:
    name = _text(file).removeprefix(prefix).rstrip("\r\n")
    return Path(os.path.realpath(file.parent / name)) if name and "\0" not in name else None


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return os.fsdecode(file.read_bytes())
    return ""


def _make(file: Path, text: str) -> None:
    with suppress(FileExistsError), file.open("x") as made:
        made.write(text)
