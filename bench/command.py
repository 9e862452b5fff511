"""The command on a CSV of a million rows, beside pandas with scikit-learn.

Run `python -m bench.command`. Each time is the best of three whole processes, imports included.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from bench.data import blobs
from bench.tables import Lines, print_tables
from bench.timing import timed

PEER = """
import json, sys, pandas, sklearn.cluster
model = sklearn.cluster.KMeans(8, random_state=0).fit(pandas.read_csv(sys.argv[1]))
print(json.dumps({"inertia": model.inertia_}))
"""
OURS = ["-m", "kmeans_core.cli", "fit", "--json"]
CONTESTANTS = {
    "pandas and scikit-learn": ["-c", PEER],
    "kmeans-core": [*OURS, "-k", "8"],
    "kmeans-core --no-refine": [*OURS, "-k", "8", "--no-refine"],
    "kmeans-core, choosing k": OURS,
}
# The spread of the groups' centres, in deviations of a group; and the decimals written.
FILES = {
    "separate groups": (2, 4),
    "the same, 17 digits": (2, None),
    "overlapping groups": (0.5, 4),
}


def write_csv(path: Path, spread: float, decimals: int | None) -> None:
    X = blobs(10**6, 10, 8, spread)(Path())
    pl.DataFrame(X).write_csv(path, float_precision=decimals)


def command(_: Path) -> Lines:
    yield ["file", "program", "seconds", "inertia"]
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        for file, (spread, decimals) in FILES.items():
            write_csv(path, spread, decimals)
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            for name, arguments in CONTESTANTS.items():
                run = partial(subprocess.check_output, [sys.executable, "-P", *arguments, path])
                time, output = timed(run, 0, 3)
                inertia = json.loads(output)["inertia"]
                yield [f"{file}, {size}", name, f"{time:.2f}", f"{inertia:,.0f}"]


if __name__ == "__main__":
    print_tables(__doc__, command)
