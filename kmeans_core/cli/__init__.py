"""The `kmeans-core` command.

A file becomes a `Table` (read.py; text.py, layout.py and lines.py), its number columns become a
matrix (columns.py, numbers.py), and jobs.py makes that an `Outcome`, which report.py, write.py and
pictures.py show. commands.py joins these steps, and flags.py declares their flags.
"""

import io
import os
import sys
from importlib.util import find_spec

_EXTRA = ("click", "matplotlib", "polars", "rich", "tqdm")


def main() -> None:
    """Run the command, or say what to install."""
    if not all(map(find_spec, _EXTRA)):
        sys.exit('Error: the command needs the cli extra: pip install "kmeans-core[cli]"')
    from .commands import run

    if "--verbose" not in sys.argv:
        os.environ.setdefault("TQDM_DELAY", "0.5")  # Only long work gets a bar.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
