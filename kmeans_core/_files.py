"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file with `path`'s suffix, and move it over `path` if the block succeeds.

    As with a plain write, a link is followed, a file that exists keeps its permissions, a new
    one follows the umask, and a device or pipe is written in place.
    """
    path = Path(path)
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path
        return
    target = path.resolve()
    temporary = target.with_name(f".partial-{os.urandom(6).hex()}{path.suffix}")
    try:
        if target.exists():
            target.open("ab").close()  # Refuses a folder or a read-only file; a rename would not.
            temporary.touch(mode=0o600, exist_ok=False)
        else:
            temporary.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        yield temporary
        with temporary.open("ab") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
