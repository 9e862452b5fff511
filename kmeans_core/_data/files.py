"""Writing a file whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file with `path`'s suffix, and move it over `path` if the block succeeds.

    As with a plain write, a link is followed, a file that exists keeps its permissions, a new
    one follows the umask, and a device or pipe is written in place.
    """
    path = Path(path)
    try:
        mode = path.stat().st_mode  # Unlike exists(), this reports a loop of links.
    except FileNotFoundError:
        mode = None
    if mode is not None:
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            yield path
            return
        path.open("ab").close()  # Refuses a folder or a read-only file; a rename would not.
    target = path.resolve()
    temporary = target.with_name(f".partial-{os.urandom(6).hex()}{path.suffix}")
    try:
        try:
            temporary.touch(0o666 if mode is None else 0o600, exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        yield temporary
        with temporary.open("ab") as written:
            os.fsync(written.fileno())
        if mode is not None:
            temporary.chmod(stat.S_IMODE(mode))
        temporary.replace(target)
    finally:
        with suppress(OSError):  # It is gone, or was never made; keep the first error.
            temporary.unlink()
