"""Time kmeans-core beside its peers, and write the table and the chart."""

import argparse
import os
import sys
from pathlib import Path

from bench import CHECKOUT, report, runner
from bench.contestants import CONTESTANTS, OURS
from bench.data import GRIDS
from bench.results import Results
from bench.timing import DATA, prepare_environment

HELD_TO_AVX2 = {
    "KMEANS_CORE_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def parse_arguments() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--grid", choices=GRIDS, default="main")
    add("--rows", nargs="+", metavar="ROW", help="only these rows of the grid")
    add("--tasks", nargs="+", choices=runner.TASKS, default=list(runner.TASKS))
    add("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    add("--threads", type=int, default=cpus, help="default: %(default)s")
    add("--data", type=Path, default=DATA, help="folder of .npz files")
    add("--out", type=Path, default=CHECKOUT / "docs", help="folder for the table and the chart")
    add("--avx2", action="store_true", help="hold every contestant to AVX2, as far as it can be")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--quick", action="store_true", help="time only kmeans-core, and save nothing")
    mode("--resume", action="store_true", help="time only what has no saved result")
    mode("--report", action="store_true", help="time nothing; write up the saved results")
    args = parser.parse_args()
    names = [row.name for row in GRIDS[args.grid]]
    if unknown := [name for name in args.rows or [] if name not in names]:
        parser.error(f"no row {', '.join(unknown)} in this grid: choose from {', '.join(names)}")
    if args.threads < 1:
        parser.error(f"--threads must be at least 1, not {args.threads}")
    return args


def measure(args: argparse.Namespace, results: Results) -> None:
    prepare_environment(args.threads)
    if args.avx2:
        os.environ.update(HELD_TO_AVX2)
    results.setup["machine"] = runner.describe_machine(args.threads)
    names = [OURS] if args.quick else args.contestants
    rows = [row for row in GRIDS[args.grid] if row.name in (args.rows or [row.name])]
    done: report.Cells = {task: {} for task in args.tasks}
    with runner.start([c for n, c in CONTESTANTS.items() if n in names], results.setup) as hosts:
        if not hosts:
            sys.exit("There is no contestant to time.")
        for row in rows:
            for task in runner.run_row(row, args.data, args.tasks, hosts, results, args.resume):
                done[task][row.name] = cell = results.cell(task, row.name)
                print(report.progress_line(task, row.name, cell), flush=True)
                if not args.quick:
                    results.save()
    print(f"\n{report.summary(done)}")


def main() -> None:
    args = parse_arguments()
    # Times for different thread counts or instruction sets must never meet in one ratio.
    name = args.grid + "-avx2" * args.avx2
    results = Results(CHECKOUT / f"bench/results/{name}-{args.threads}-threads.json")
    results.keep_rows([row.name for row in GRIDS[args.grid]])
    if not args.report:
        measure(args, results)
    if args.quick:
        return
    if not results.cells:
        sys.exit(f"There are no results in {results.path}.")
    stem = f"benchmark-{name}".replace("-main", "")
    command = f"python -m bench --grid {args.grid}{' --avx2' * args.avx2}"
    command = command.replace(" --grid main", "")
    args.out.mkdir(parents=True, exist_ok=True)
    page = args.out / f"{stem}-results.md"
    page.write_text(report.markdown(results, command), encoding="utf-8")
    report.chart(results, args.out / f"{stem}.png")
    print(f"Wrote {page}")


if __name__ == "__main__":
    main()
