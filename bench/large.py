"""The figures of docs/large-data.md: a memory map, k-means||, and Dask beside dask-ml."""

import argparse
import hashlib
import os
import resource
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

from bench import reference, report, runner
from bench.contestants import ITERATIONS
from bench.data import GRIDS, Array, blobs, present
from bench.timing import DATA, Host, Measurement, best_time, prepare_environment

COLUMNS, CLUSTERS = 128, 32
ROWS = 2**31 // COLUMNS + 2**16
INTERPRETER_BYTES = 256 * 2**20  # Python, NumPy and the threads' stacks count against the cap too.


def _write_blobs(path: Path, dtype: str) -> None:
    rng = np.random.default_rng(0)
    means = 0.3 * rng.standard_normal((CLUSTERS, COLUMNS), np.float32)
    with path.open("wb") as file:
        for _ in range(ROWS // 2**16):
            block = rng.standard_normal((2**16, COLUMNS), np.float32)
            block += means[rng.integers(CLUSTERS, size=len(block))]
            (24 * block + 128).clip(0, 255).astype(dtype).tofile(file)


def _fit_file(path: Path, dtype: str, init: str, cap: int | None, _: float) -> Measurement:
    """Fit the map under a cap on data memory, or else a copy in memory. The note is a digest."""
    from kmeans_core import kmeans

    if cap is None:
        X = np.fromfile(path, dtype).reshape(ROWS, COLUMNS)
    else:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        X = np.memmap(path, dtype, "r", shape=(ROWS, COLUMNS))
    tracemalloc.start()  # The resident size would count the file's pages.
    fit = partial(kmeans, X, CLUSTERS, init=init, max_iter=ITERATIONS, random_state=0)
    measurement, result = best_time(fit)
    measurement.peak_bytes, measurement.n_iter = tracemalloc.get_traced_memory()[1], result.n_iter
    digest = hashlib.sha256(result.centers)
    digest.update(result.labels)
    measurement.note, measurement.inertia = digest.hexdigest(), result.inertia
    return measurement


def memmap(args: argparse.Namespace) -> None:
    cap, lines = 48 * ROWS + 256 * 2**20 + INTERPRETER_BYTES, []
    with TemporaryDirectory() as scratch, Host() as host:
        path = args.file or Path(scratch, "X.bin")
        if not path.exists():
            _write_blobs(path, args.dtype)
        print(f"{ROWS:,} x {COLUMNS} {args.dtype}, k={CLUSTERS}: ", end="")
        print(f"{path.stat().st_size / 2**20:,.0f} MiB under a cap of {cap / 2**20:,.0f} MiB\n")
        for init in args.inits:
            # The copy goes first, which brings the file into the page cache.
            copy, mapped = (
                host.measure(partial(_fit_file, path, args.dtype, init, limit))
                for limit in (None, cap)
            )
            if not (copy.peak_bytes and mapped.peak_bytes and copy.seconds and mapped.seconds):
                raise SystemExit(f"A fit did not finish: {copy}, {mapped}")
            same = (copy.note, copy.inertia) == (mapped.note, mapped.inertia)
            times = [
                *map(report.format_time, (copy, mapped)),
                f"{mapped.seconds / copy.seconds:.2f}x",
            ]
            peak = f"{mapped.peak_bytes / 2**20:.0f} MiB"
            lines.append(
                [
                    init.replace("|", r"\|"),
                    str(mapped.n_iter),
                    *times,
                    peak,
                    "yes" if same else "NO",
                ]
            )
    header = ["init", "iterations", "in memory", "mapped", "ratio", "peak, mapped", "same bits"]
    print(report.table(header, lines))


def seeding(args: argparse.Namespace) -> None:
    from kmeans_core import kmeans

    lines, ratios = [], []
    rows = [row for row in GRIDS["main"] if not args.rows or row.name in args.rows]
    for row, X in present(rows, args.data):
        seeds = range(args.seeds * (20 if X.size < 10**6 else 1))
        inertia, seconds = [], []
        for init in "k-means++", "k-means||":
            start = perf_counter()
            inertia.append(
                fmean(kmeans(X, row.k, init=init, random_state=s).inertia for s in seeds)
            )
            seconds.append(report.format_time(Measurement((perf_counter() - start) / len(seeds))))
        ratios.append(inertia[1] / inertia[0])
        lines.append([row.name, str(len(seeds)), f"{ratios[-1] - 1:+.2%}", *seconds])
    lines.append(["mean", "", f"{fmean(ratios) - 1:+.2%}", "", ""])
    print(report.table(["data", "seeds", "inertia", "fit, k-means++", r"fit, k-means\|\|"], lines))


def dask(args: argparse.Namespace) -> None:
    import dask.array as da
    from dask_ml.cluster import KMeans as DaskML
    from distributed import Client, LocalCluster, wait

    from kmeans_core import KMeans

    X = blobs(2_000_000, 32, 64)(args.data).astype(np.float32)
    options = {"init": reference.random_rows(X, 64), "max_iter": ITERATIONS, "tol": 0}
    lines, times = [], []

    def time_fit(name: str, kind: Callable[..., Any], rows: Array) -> None:
        measurement, model = best_time(lambda: kind(64, **options).fit(rows))
        labelling = best_time(lambda: np.asarray(model.labels_))[0]  # On Dask they are lazy.
        times.append(measurement.seconds or 0)
        cells = [report.format_time(measurement), f"{times[-1] / times[0]:.2f}x"]
        inertia = f"{reference.inertia(X, model.cluster_centers_):.7g}"
        lines.append([name, *cells, report.format_time(labelling), str(model.n_iter_), inertia])

    time_fit("kmeans-core, in memory", KMeans, X)
    del os.environ["OMP_NUM_THREADS"], os.environ["MKL_NUM_THREADS"]  # Dask sets one a worker.
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        for count in args.chunks:
            parts = np.array_split(X, count)
            futures = zip(client.scatter(parts), parts, strict=True)
            rows = da.concatenate(
                [da.from_delayed(f, p.shape, p.dtype) for f, p in futures]
            ).persist()
            wait(rows)
            time_fit(f"kmeans-core, {count} chunks", KMeans, rows)
            time_fit(f"dask-ml, {count} chunks", DaskML, rows)
    print(
        report.table(
            ["contestant", "fit", "relative", "fetch labels", "iterations", "inertia"], lines
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.large", description=__doc__)
    add, parts = parser.add_argument, {part.__name__: part for part in (memmap, seeding, dask)}
    add("part", choices=parts)
    add("--dtype", default="float32", help="memmap: float32 needs 9 GB of disk and 22 GB of memory")
    add("--file", type=Path, help="memmap: keep the data here for later runs")
    add("--inits", nargs="+", default=["k-means++", "k-means||"], help="memmap")
    add("--data", type=Path, default=DATA, help="seeding: .npz files")
    add("--rows", nargs="+", metavar="ROW", help="seeding: only these rows of the grid")
    add("--seeds", type=int, default=5, help="seeding: small data gets 20 times as many")
    add("--chunks", nargs="+", type=int, default=[2, 8], help="dask")
    args = parser.parse_args()
    prepare_environment(2)
    print(runner.describe_machine(2))
    parts[args.part](args)


if __name__ == "__main__":
    main()
