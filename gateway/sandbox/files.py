"""What a sandbox sees of the file system, as bubblewrap's arguments.

Only the working folder is real. The rest is an overlay whose changes are thrown away. A read-only
mount would not do: sockets and named pipes work through one, and are dead in an overlay.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.sandbox import NoSandbox
from gateway.sandbox.mounts import Mounts

_EMPTY = tuple(map(Path, ("/tmp", "/var/tmp", "/run")))
_KERNELS = tuple(map(Path, ("/proc", "/sys", "/dev")))
_NOT_COPIED = {*_EMPTY, *_KERNELS, *map(Path, ("/boot", "/mnt", "/media", "/snap"))}
# What an overlay can be laid on. Any other file system is left out.
_COPIED_TYPES = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "ecryptfs"),
    *("tmpfs", "overlay", "squashfs", "erofs", "nfs", "nfs4", "virtiofs", "9p"),
}
_RUN_BY_GIT = ("hooks", "config", "config.worktree")


@dataclass(frozen=True)
class View:
    """The paths that get other treatment than the rest."""

    working: Path
    hidden: tuple[Path, ...] = ()
    shown: tuple[Path, ...] = ()  # read-only, even inside what is hidden
    trusted: tuple[Path, ...] = ()  # read or run outside later, so never to be changed


def own_code() -> tuple[Path, ...]:
    """Wherever this Python imports from."""
    paths = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]), *filter(None, sys.path))
    return tuple(Path(each).absolute() for each in paths)


def arguments(view: View) -> list[str]:
    mounts = Mounts(Path("/proc/self/mountinfo").read_bytes())
    working, user = view.working, Path(os.path.expanduser("~")).resolve()
    hidden = _existing(alias for path in _existing(view.hidden) for alias in mounts.aliases(path))
    _check(view, user, hidden)
    with suppress(OSError):  # or the command could make it
        (working / ".git/hooks").mkdir()
    steps = [*_copy_entries(Path("/"), mounts), ("--dev", "/dev"), ("--proc", "/proc")]
    # Root's sandbox could otherwise set the kernel's parameters.
    steps += [("--ro-bind", each, each) for each in ("/proc/sys", "/sys")]
    steps += [("--perms", "1777", "--tmpfs", str(each)) for each in _EMPTY]
    scratch = (os.environ.get(name, "") for name in ("TMPDIR", "XDG_RUNTIME_DIR"))
    for each in _existing(Path(each) for each in scratch if os.path.isabs(each)):
        if each not in _EMPTY:
            steps.append(("--perms", "0700", "--tmpfs", str(each)))
    # The user's own overlay: a write needs each folder above it, up to the overlay, to be theirs.
    if len(user.parts) > 2 and user.is_dir():
        steps += _copy(user, mounts)
    code = _outermost(_existing(own_code()))
    for each in code:
        if each.is_dir() and not _NOT_COPIED.isdisjoint(each.parents):
            steps += _copy(each, mounts)
    steps.append(("--bind", str(working), str(working)))
    frozen = frozen_paths(view)
    # A mount point cannot be renamed, so nothing can be put in the place of these folders.
    above = {parent for each in (*frozen, *hidden) for parent in each.parents}
    pinned = sorted(each for each in above if working in each.parents)
    steps += [("--bind", str(each), str(each)) for each in pinned]
    steps += [("--ro-bind", str(each), str(each)) for each in frozen]
    for each in _outermost(hidden):
        steps.append(
            ("--tmpfs", str(each)) if each.is_dir() else ("--ro-bind", os.devnull, str(each))
        )
    for each in view.shown:  # a link on the way to it is there only if its folder is copied
        place = each.resolve() if _NOT_COPIED.isdisjoint(each.parents) else each
        steps.append(("--ro-bind", str(each), str(place)))
    steps.append(("--chdir", str(working)))
    return [word for step in steps for word in step]


def frozen_paths(view: View) -> list[Path]:
    """What is read-only in the working folder."""
    git = view.working / ".git"
    run_by_git = [git / each for each in _RUN_BY_GIT] if git.is_dir() else [git]
    kept = _existing((*view.trusted, *own_code(), *run_by_git))
    return _outermost(each for each in kept if each.is_relative_to(view.working))


def sockets_in(folder: Path) -> tuple[Path, ...]:
    """The Unix sockets in use under `folder`, for a kernel that cannot fence them off."""
    rows = (line.split(None, 7) for line in Path("/proc/net/unix").read_bytes().splitlines()[1:])
    named = (folder / os.fsdecode(row[7]) for row in rows if len(row) == 8)
    return tuple(each for each in named if each.is_relative_to(folder) and os.path.exists(each))


def _check(view: View, user: Path, hidden: set[Path]) -> None:
    working, mend = view.working, "Run it from a project's folder."
    if user.is_relative_to(working) or working in _EMPTY or working == Path("/"):
        raise NoSandbox(f"the command could change all of {working}, the working folder", mend)
    if any(working.is_relative_to(each) for each in (*hidden, *_KERNELS)):
        raise NoSandbox(f"the working folder, {working}, is one that it hides", mend)

    def changeable(path: Path) -> bool:
        return path.is_relative_to(working) and not any(map(path.is_relative_to, safe))

    safe = (*hidden, *frozen_paths(view))
    for path in (*view.hidden, *view.trusted, *own_code()):
        for step in (path, *path.parents):
            if os.path.islink(step) and changeable(step.parent.resolve()):
                raise NoSandbox(
                    f"Doorstep relies on {step}, a link that the command could replace",
                    "Name its target instead, or run from another folder.",
                )
    for path in (each.resolve() for each in own_code() if not os.path.exists(each)):
        if changeable(path):
            raise NoSandbox(
                f"Doorstep would import from {path}, which the command could make",
                "Take it out of PYTHONPATH.",
            )


def _copy(folder: Path, mounts: Mounts) -> Iterator[tuple[str, ...]]:
    if not os.access(folder, os.X_OK):
        return
    if mounts.any_below(folder):  # the kernel refuses an overlay that would uncover something
        yield "--tmpfs", str(folder)
        yield from _copy_entries(folder, mounts)
    else:
        yield "--overlay-src", str(folder), "--tmp-overlay", str(folder)


def _copy_entries(folder: Path, mounts: Mounts) -> Iterator[tuple[str, ...]]:
    if not os.access(folder, os.R_OK):
        return
    for path in sorted(folder.iterdir()):
        if path in _NOT_COPIED or mounts.holding(path).type not in _COPIED_TYPES:
            continue
        if path.is_symlink():
            yield "--symlink", os.readlink(path), str(path)
        elif path.is_dir():
            yield from _copy(path, mounts)
        elif path.is_file():
            yield "--ro-bind-try", str(path), str(path)


def _existing(paths: Iterable[Path]) -> set[Path]:
    return {each.resolve() for each in paths if os.path.exists(each)}


def _outermost(paths: Iterable[Path]) -> list[Path]:
    every = set(paths)
    return sorted(each for each in every if every.isdisjoint(each.parents))
