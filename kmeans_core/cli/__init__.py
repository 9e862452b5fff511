"""The `kmeans-core` command.

A file becomes an `InputTable` (reading/), its number columns become a matrix (columns.py), and
jobs.py makes that an `Outcome`, which report.py, write.py and pictures.py show. commands.py joins
these steps, and flags.py declares their flags.
"""

import io
import os
import signal
import sys
from importlib.util import find_spec

_EXTRA = ("click", "matplotlib", "polars", "python_calamine", "rich", "tqdm", "xlsxwriter")
_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def main() -> None:
    """Run the command, or say what to install."""
    if not all(map(find_spec, _EXTRA)):
        sys.exit('Error: the command needs the cli extra: pip install "kmeans-core[cli]"')
    from .commands import run

    if "--verbose" not in sys.argv:
        os.environ.setdefault("TQDM_DELAY", "0.5")  # Only long work gets a bar.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    try:
        sys.exit(run(sys.argv[1:]))
    except _Stopped as stop:
        print(f"Error: stopped by {signal.Signals(stop.args[0]).name}", file=sys.stderr)
        sys.exit(128 + stop.args[0])


class _Stopped(BaseException):
    """A signal to end, raised so that temporary files are removed on the way out."""


def _stop(number: int, _frame: object) -> None:
    for other in _STOP_SIGNALS:  # A second signal must not cut the cleaning up short.
        signal.signal(other, lambda *_: None)
    raise _Stopped(number)
