"""Centres that are coded once, and the choice between querying those and an ordinary pass."""

from __future__ import annotations

import numpy as np

from .._data.metrics import Metric
from .._data.options import Measuring
from .._data.types import Array, Doubles, Labels
from .backend import kernels, thread_count
from .data import Data
from .predict import nearest, nearest_few
from .tuning import TUNING


class CodedCodebook:
    """`centers` are finite, and never change."""

    def __init__(self, centers: Array, metric: Metric) -> None:
        self.centers, self.coded = centers, _code(centers, metric)
        k, d = centers.shape
        # An ordinary pass first copies and codes the centres, and is then quicker for each row.
        setup = TUNING.pass_cycles + TUNING.center_value_cycles * k * d
        self._most_rows = setup / (TUNING.query_cycles + TUNING.query_value_cycles * d)
        cycles = self.coded.scan_cycles + 4 * self.coded.measure_cycles
        at_once = min(self._most_rows, TUNING.query_cycles_per_thread / cycles)
        self.calls = kernels.CodebookCalls(self.coded, int(at_once))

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
            or data.n > self._most_rows
            or m > TUNING.longest_query_list
        ):
            find = nearest if labels.ndim == 1 else nearest_few
            return find(data, centers, options, labels, distances)
        team = kernels.Team(thread_count(options.n_threads))
        with data.explaining():
            kernels.CodebookSearch().run(self.coded, data.rows, m, labels, distances, team)
        return labels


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
    labels = np.empty((sample.n, 2), np.int32)
    for precision in usable[:-1]:
        coded = kernels.CodedCenters(rows, metric, precision)
        try:
            measured = kernels.CodebookSearch().run(coded, sample, 2, labels, None, team)
        except kernels.CostError:  # between centres, which says nothing of the rows to come
            break
        close_calls = measured / sample.n - 2
        if close_calls * coded.measure_cycles <= TUNING.finer_query_price * coded.scan_cycles:
            return coded
        del coded
    return kernels.CodedCenters(rows, metric, usable[-1])
