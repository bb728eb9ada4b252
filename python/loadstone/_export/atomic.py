"""Files that appear whole or not at all."""

import errno
import io
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

AnyPath = str | os.PathLike[str]


@contextmanager
def _blaming(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


class _Draft(io.FileIO):
    """Its errors, such as a full disk, name the file that it is to become."""

    def __init__(self, name: Path, path: AnyPath, mode: int) -> None:
        self._path = path
        with _blaming(path):
            super().__init__(name, "x", opener=lambda name, flags: os.open(name, flags, mode))

    def write(self, content: Any) -> int:
        with _blaming(self._path):
            return super().write(content)


@contextmanager
def replacing(path: AnyPath) -> Iterator[IO[bytes]]:
    """Gives a new file, which takes the place of `path`, and its mode, if nothing is raised."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    if mode is not None and not target.is_file():
        raise ValueError(f"{path} is not a regular file, so it cannot be written.")
    if mode is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with io.BufferedWriter(_Draft(draft, path, 0o666 if mode is None else 0o600)) as file:
            yield file
            file.flush()
            with _blaming(path):
                os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
