"""Collections whose rows have no fixed order, so that nothing can be paired with them by position.

A shuffle on disk or between workers orders rows as they arrive. A shuffle by tasks and some
broadcast joins order them by partitions that Dask's optimizer picks anew for each choice of
columns. All count as shuffles here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from dask.task_spec import Task

# An array from a frame keeps only the frame's tasks, so shuffles are known by the names of their
# inner tasks, which persist() drops. tests/on_dask/test_dask.py holds these names against Dask.
_SHUFFLE_TASK = re.compile(
    r"z?partd-|shuffle-transfer-|hash-join-transfer-|inter-broadcastjoin-"
    r"|group-(stage-\d+-)?(task|simple)shuffle-"
)


def is_shuffled(collection: Any) -> bool:
    graph = dict(collection.__dask_graph__())
    names = {key[0] if isinstance(key, tuple) else key for key in graph}
    if any(_SHUFFLE_TASK.match(str(name)) for name in names):
        return True
    # An inner merge follows its left side's order. Where one left partition meets many right
    # ones, the order of the whole thus depends on where those are cut.
    merges = {merge.key: merge for merge in _inner_merges(graph.values())}.values()
    lefts = [(merge.key[0], merge.args[0].key) for merge in merges]
    return len(set(lefts)) < len(lefts)


def _inner_merges(tasks: Iterable[Any]) -> Iterator[Any]:
    for task in tasks:
        if not isinstance(task, Task):
            continue
        if getattr(task.func, "__name__", "") == "merge_chunk":
            if task.kwargs.get("how") == "inner":
                yield task
        elif getattr(task.func, "__name__", "") == "_execute_subgraph":  # fused tasks
            yield from _inner_merges(task.args[0].values())


def no_fixed_order(name: str, consequence: str) -> ValueError:
    return ValueError(
        f"{name} comes from a Dask shuffle (as in merge, set_index, sort_values or "
        f"drop_duplicates), so its rows change order between computations, and {consequence}. "
        "Fix the order first: call `frame = frame.persist()`, or write the frame with to_parquet "
        "and read it back. Then take all columns from that frame."
    )
