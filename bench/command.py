"""The command on a CSV of a million rows, beside pandas with scikit-learn.

Run `python -m bench.command`. Each time is the best of three whole processes, imports included.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl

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
    random = np.random.default_rng(0)
    X = spread * random.normal(size=(8, 10))[random.integers(8, size=10**6)]
    X += random.normal(size=X.shape)
    pl.DataFrame(X).write_csv(path, float_precision=decimals)


def run(arguments: list[str], path: Path) -> tuple[float, float]:
    start = perf_counter()
    output = subprocess.check_output([sys.executable, "-P", *arguments, path])
    return perf_counter() - start, json.loads(output)["inertia"]


def main() -> None:
    print("| file | program | seconds | inertia |\n| --- | --- | --- | --- |")
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        for file, (spread, decimals) in FILES.items():
            write_csv(path, spread, decimals)
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            for name, arguments in CONTESTANTS.items():
                seconds, inertia = min(run(arguments, path) for _ in range(3))
                print(f"| {file}, {size} | {name} | {seconds:.2f} | {inertia:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
