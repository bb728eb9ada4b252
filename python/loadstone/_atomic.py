"""Files that appear whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

AnyPath = str | os.PathLike[str]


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

    def create(name: str, flags: int) -> int:
        try:
            return os.open(name, flags, 0o666 if mode is None else 0o600)
        except OSError as error:
            raise type(error)(error.errno, error.strerror, os.fspath(path)) from None

    try:
        with open(draft, "xb", opener=create) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
