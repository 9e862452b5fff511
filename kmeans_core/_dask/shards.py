"""Keeping shards on Dask's workers for a while, and putting questions to them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any, TypeVar
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from distributed import Client, futures_of, get_worker
from distributed.system import MEMORY_LIMIT

from .._core.backend import kernels
from .._core.data import out_of_range
from .._data.arrays import check_shape
from .._data.metrics import EUCLIDEAN, Metric
from .._data.types import Indices
from .chunks import Chunks, Reader, aligned_weights, check_weights_pair_up
from .row_order import no_fixed_order
from .shard import Shard

T = TypeVar("T")
Question = Callable[[Shard], T]

_FAN_IN = 8
# Tasks add 10 to 20 ms to a pass, and Client.run about 2 ms. But it calls every worker, and the
# scheduler neither balances nor shows its work, so it serves only short passes over few shards.
_SHORT_PASS_SECONDS, _FEW_SHARDS = 0.25, 256


class Shards:
    """The shards of the chunks that have rows, on the active scheduler.

    With `keep` they are computed once, as memory allows. Otherwise each pass computes them anew.
    """

    def __init__(self, chunks: Chunks, sample_weight: Any, reader: Reader, keep: bool) -> None:
        check_weights_pair_up(chunks, sample_weight)
        self._get: Any = get_scheduler(collections=[chunks.blocks])
        client = getattr(self._get, "__self__", None)
        self._client: Any = client if isinstance(client, Client) else None
        blocks = chunks.blocks
        if keep and self._client and chunks.first_rows() is None:
            # So that counting the rows is not a read of its own.
            blocks = self._client.persist(blocks)
        counted = replace(chunks, blocks=blocks).counted()
        self.chunks = chunks.with_lengths(counted.lengths)
        self.n = sum(counted.lengths)
        check_shape((self.n, chunks.d), "X")
        shards = _map_to_shards(
            partial(_make_shard, counted.first_rows(), reader),
            counted.blocks,
            aligned_weights(sample_weight, counted.lengths),
        )
        # Workers spill what they cannot hold, but the local schedulers do not. A fit may need
        # the size of its rows again, and 64 bytes a row.
        fits = self.n * (2 * chunks.row_bytes + 64) < MEMORY_LIMIT / 2
        can_keep = bool(self._client or fits)
        if keep and chunks.shuffled and not can_keep:
            raise no_fixed_order("X", "they are too large for a fit to hold in one order")
        self._lazy = None if keep else shards
        self._hold(shards, counted.lengths, keep and can_keep)

    def _hold(self, shards: Any, lengths: Sequence[int], keep: bool) -> None:
        if keep:
            # Older releases of Dask would gather the shards here, unless the client is the default.
            shards = self._client.persist(shards) if self._client else shards.persist()
        self._graph = dict(shards.__dask_graph__())
        keys = shards.__dask_keys__()
        self._keys = [key for key, length in zip(keys, lengths, strict=True) if length]
        self._futures = futures_of(shards) if keep and self._client else []
        self._may_call = bool(self._futures) and len(keys) <= _FEW_SHARDS and not _inside_task()
        self._last_seconds = 0.0

    def sample(self, ranks: Indices, usable: Sequence[int]) -> Shards:
        """Keep the usable rows of these ranks, given how many each shard has. Close it after."""
        counts = np.zeros(len(self.chunks.lengths), dtype=np.intp)
        counts[np.flatnonzero(self.chunks.lengths)] = usable
        edges = np.cumsum([0, *counts])
        firsts = ranks.searchsorted(edges)
        lengths = tuple(np.diff(firsts).tolist())
        own_ranks = da.from_array(ranks - np.repeat(edges[:-1], lengths), chunks=(lengths,))
        task = partial(_sample_shard, firsts.tolist())
        sample = copy(self)
        sample._hold(_map_to_shards(task, self._lazy, own_ranks), lengths, keep=True)
        return sample

    def close(self) -> None:
        """Free the workers now, even if a traceback keeps this object."""
        self._graph.clear()
        for future in self._futures:
            future.release()

    def each(self, question: Question[T]) -> list[T]:
        """The answer of every shard, in row order."""
        return self.combined(partial(_listed, question), _joined)

    def total(self, question: Question[float]) -> float:
        return combined_objective(EUCLIDEAN, self.each(question))

    def combined(self, question: Question[T], combine: Callable[[Sequence[T]], T]) -> T:
        """The answers, combined in a tree whose shape depends only on the number of shards."""
        start = perf_counter()
        join = partial(_unless_failed, combine)
        if self._may_call and self._last_seconds < _SHORT_PASS_SECONDS:
            answers = self._call_workers(question)
        else:
            answers = self._run_tasks(question, self._keys, join)
        answer: T = join(_thin_out(answers, join))
        self._last_seconds = perf_counter() - start
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _run_tasks(self, question: Question[Any], keys: list[Any], join: Any = None) -> list[Any]:
        token = uuid4().hex
        asked = f"kmeans-question-{token}"  # one key, so that the centres reach a worker once
        graph = {**self._graph, asked: question}

        def add_task(name: str, *task: Any) -> Any:
            key = f"kmeans-{name}-{token}", len(graph)
            graph[key] = task
            return key

        answers = [add_task("answer", Shard.answer, key, asked) for key in keys]
        if join:
            answers = _thin_out(answers, partial(add_task, "combine", join))
        return list(self._get(graph, answers))

    def _call_workers(self, question: Question[Any]) -> list[Any]:
        replies = self._client.run(_answer_here, self._keys, question, on_error="ignore")
        answers = dict(chain.from_iterable(replies.values()))
        # Whatever is not computed yet, spilled or lost is the scheduler's business.
        if missing := [place for place in range(len(self._keys)) if place not in answers]:
            late = self._run_tasks(question, [self._keys[place] for place in missing])
            answers.update(zip(missing, late, strict=True))
        return [answers[place] for place in range(len(self._keys))]


@contextmanager
def open_shards(
    chunks: Chunks, sample_weight: Any, reader: Reader, *, keep: bool
) -> Iterator[Shards]:
    """Shards that are closed afterwards. A cost that is not finite is explained meanwhile."""
    shards = Shards(chunks, sample_weight, reader, keep)
    try:
        yield shards
    except kernels.CostError as error:
        shards.each(Shard.check_finite)
        raise out_of_range(error) from None
    finally:
        shards.close()


def combined_objective(metric: Metric, objectives: Sequence[float]) -> float:
    try:
        return metric.combined(objectives)
    except OverflowError:
        raise kernels.NonFiniteError from None


def _map_to_shards(task: Callable[..., Shard | None], *arrays: Any) -> Any:
    # A name of its own keeps another fit on the same rows off these shards.
    return da.map_blocks(
        task, *arrays, name=f"kmeans-shard-{uuid4().hex}", meta=np.empty(0, object)
    )


def _sample_shard(
    first_rows: list[int], shard: Shard, ranks: Indices, block_id: Any = None
) -> Shard | None:
    return shard.sample(ranks, first_rows[block_id[0]]) if len(ranks) else None


def _make_shard(
    first_rows: Any, reader: Reader, block: Any, weights: Any, block_id: Any = None
) -> Shard:
    return Shard(block, weights, first_rows[block_id[0]], reader)


async def _answer_here(keys: list[Any], question: Question[Any], dask_worker: Any) -> list[Any]:
    """The answers of the shards in this worker's memory, from the threads that run its tasks."""
    held = getattr(dask_worker.data, "memory", dask_worker.data)
    run = partial(asyncio.get_running_loop().run_in_executor, dask_worker.executor)
    jobs = {at: run(held[key].answer, question) for at, key in enumerate(keys) if key in held}
    return list(zip(jobs, await asyncio.gather(*jobs.values()), strict=True))


def _inside_task() -> bool:
    """A task that called its own worker could wait for the thread that it occupies."""
    try:
        get_worker()
    except ValueError:
        return False
    return True


def _thin_out(items: list[Any], join: Callable[[list[Any]], Any]) -> list[Any]:
    while len(items) > _FAN_IN:
        items = [join(items[at : at + _FAN_IN]) for at in range(0, len(items), _FAN_IN)]
    return items


def _unless_failed(combine: Callable[[Sequence[Any]], Any], answers: Sequence[Any]) -> Any:
    failures = [answer for answer in answers if isinstance(answer, Exception)]
    return failures[0] if failures else combine(answers)


def _listed(question: Question[T], shard: Shard) -> list[T]:
    return [question(shard)]


def _joined(lists: Sequence[list[T]]) -> list[T]:
    return list(chain.from_iterable(lists))
