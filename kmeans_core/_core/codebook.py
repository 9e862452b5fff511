"""Centres that are coded once, and the choice between querying those and an ordinary pass."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._data.metrics import Metric
from .._data.options import Measuring
from .._data.types import Array, Doubles, Labels
from .backend import kernels, thread_count
from .data import Data
from .predict import nearest, nearest_few
from .tuning import TUNING


class _Routing(NamedTuple):
    most_queries: float  # rows in a batch; an ordinary pass takes a larger one
    longest_list: float  # and likewise a longer list of nearest centres
    ready_from_rows: float  # from here on, a pass that is kept ready takes the batch
    ready_up_to_rows: float  # up to where the set-up of an ordinary one hardly counts
    ready_row_cycles: float
    in_place_from_rows: float  # from here on, one that reads float32 rows in place does
    in_place_row_cycles: float
    cycles_per_thread: float
    ready_precision: kernels.Precision


class CodedCodebook:
    """`centers` are finite, and never change."""

    def __init__(self, centers: Array, metric: Metric) -> None:
        self.centers, self.coded = centers, _code(centers, metric)
        self._routing = _route(self.coded, centers, metric)
        self.calls = kernels.CodebookCalls(self.coded, self._routing._asdict(), thread_count)

    def nearest(
        self,
        data: Data,
        centers: Array,
        options: Measuring,
        labels: Labels,
        distances: Doubles | None = None,
    ) -> Labels:
        """As `nearest` or `nearest_few`. `centers` may be ours with the columns reordered."""
        m = labels.size // data.n
        if (
            centers is not self.centers
            or data.rows.sparse
            or data.n > self._routing.most_queries
            or m > self._routing.longest_list
        ):
            find = nearest if labels.ndim == 1 else nearest_few
            return find(data, centers, options, labels, distances)
        team = kernels.Team(thread_count(options.n_threads))
        with data.explaining():
            kernels.CodebookSearch(self.coded).fill(data.rows, m, labels, distances, team)
        return labels


def _route(coded: kernels.CodedCenters, centers: Array, metric: Metric) -> _Routing:
    (k, d), t, precision = centers.shape, TUNING, kernels.Precision.FLOAT_CODES
    # An ordinary pass first copies and codes the centres, and is then quicker for each row.
    setup = t.pass_cycles + t.center_value_cycles * k * d
    row_cycles = t.ready_row.cycles(k, d)
    is_small = k <= t.ready_up_to_clusters and k * d <= t.ready_up_to_values
    if coded.precision is not None and k * d > t.float_up_to_values_in_one_pass:
        precision = max(coded.precision, kernels.Precision.INT16_CODES)
    has_ready = is_small and not metric.unit_rows and kernels.usable_precisions(d, metric.p)
    has_in_place = has_ready and metric.p == 2 and _suits_rows_in_place(centers)
    return _Routing(
        setup / t.query_cycles,
        t.longest_query_list,
        t.ready_from_rows + d / t.columns_per_later_row if has_ready else math.inf,
        t.ready_up_to_setups * setup / row_cycles,
        row_cycles,
        t.in_place_from_rows if has_in_place else math.inf,
        t.in_place_row.cycles(k, d),
        t.query_cycles_per_thread,
        precision,
    )


def _suits_rows_in_place(centers: Array) -> bool:
    k, d = centers.shape
    if centers.dtype != np.float32 or k > min(TUNING.in_place_up_to_clusters, math.sqrt(2 * d)):
        return False
    # That screen has no units of its own, so far from 1 it would rule nothing out.
    typical = float(np.sort(np.abs(centers).max(axis=1))[k // 2])
    return 1 / TUNING.in_place_range <= typical <= TUNING.in_place_range


def _code(centers: Array, metric: Metric) -> kernels.CodedCenters:
    """In the coarsest precision whose close calls cost less than a finer one would."""
    rows, team = kernels.Rows(centers), kernels.Team(1)
    if metric.unit_rows:
        rows = rows.normalized(team)[0]
    usable = kernels.usable_precisions(rows.d, metric.p)
    if not usable or rows.n <= TUNING.unscreened_centers:
        return kernels.CodedCenters(rows, metric, None)
    if rows.d <= TUNING.float_up_to_columns:
        usable = usable[-1:]
    # A centre's nearest other centre is about as hard to find as a row's nearest.
    sample = kernels.Rows(centers[:: -(-rows.n // TUNING.centers_to_probe)])
    for precision in usable[:-1]:
        coded = kernels.CodedCenters(rows, metric, precision)
        close_calls = coded.close_calls(sample, 2)
        if close_calls * coded.measure_cycles <= TUNING.finer_query_price * coded.scan_cycles:
            return coded
        del coded
    return kernels.CodedCenters(rows, metric, usable[-1])
