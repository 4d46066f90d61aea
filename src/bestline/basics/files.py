"""Write a file whole or not at all, and only over one of its own kind."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple
from uuid import uuid4

from bestline.basics.errors import InputError

_SCRATCH = ".bestline-{}.partial"


class FileKind(NamedTuple):
    """A file of this kind, from any release, begins with `start` and holds all the `marks`."""

    name: str
    start: bytes
    marks: tuple[bytes, ...]

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            if file.read(len(self.start)) != self.start:
                return False
            rest = file.read()
        return all(mark in rest for mark in self.marks)


SAVED_FIT = FileKind("a saved bestline fit", b"\x89HDF", (b"bestline_format",))
REPORT = FileKind("a bestline report", b"<!doctype html>", (b'<link rel="icon" href="data:,">', b"bestline"))


def require_replaceable(path: str | os.PathLike[str], kind: FileKind) -> None:
    """Nothing is lost by writing there: there is no file, an empty one, or one of this kind that may be written."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not {path!r:.60}.")
    path = Path(path)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            what = "a folder" if path.is_dir() else "no ordinary file"
            raise InputError(f"Cannot write {path}, which is {what}. Choose another path.")
        # The mode is read too, since root may write anything.
        if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
            raise InputError(f"Cannot write {path}, which is read-only. Choose another path.")
        if status.st_size and not kind.matches(path):
            raise InputError(f"{path} exists and is not {kind.name}, so it was left as it is. Choose another path.")
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_whole(path: str | os.PathLike[str], content: bytes, kind: FileKind) -> None:
    """Through any link, and with the mode and owner of the file that it replaces."""
    require_replaceable(path, kind)
    final = Path(os.path.realpath(path))
    scratch = final.with_name(_SCRATCH.format(uuid4().hex))
    try:
        _remove_abandoned(final.parent)
        before = final.stat() if final.exists() else None
        # Private from the start, since it holds the rows.
        mode = 0o600 if before else 0o666
        try:
            with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                _lock(file)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                if before:
                    _inherit(scratch, before)
                if os.name != "posix":  # Windows cannot rename an open file.
                    file.close()
                scratch.replace(final)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _inherit(path: Path, before: os.stat_result) -> None:
    mode = stat.S_IMODE(before.st_mode)
    if os.name == "posix":
        with suppress(OSError):  # Only root can give a file away.
            os.chown(path, before.st_uid, -1)
        try:
            os.chown(path, -1, before.st_gid)
        except OSError:  # Another group must not gain the old one's rights.
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # Some file systems have no modes.
        path.chmod(mode)


def _lock(file: BinaryIO) -> bool:
    """Whether no other writer holds it. The lock ends with its process. On Windows, being open is lock enough."""
    if os.name != "posix":
        return True
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove_abandoned(folder: Path) -> None:
    """Scratch files that a killed process left."""
    for scratch in folder.glob(_SCRATCH.format("*")):
        with suppress(OSError):
            with scratch.open("r+b") as file:
                is_abandoned = _lock(file)
            if is_abandoned:
                scratch.unlink()
