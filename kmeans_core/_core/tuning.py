"""Every number that was chosen by timing. None of them can change a result.

Work is in estimated CPU cycles. A method's own constants, which do shape its result, stand with it.
"""

from dataclasses import dataclass
from typing import NamedTuple


class RowPrice(NamedTuple):
    fixed: float
    per_column: float
    per_center: float
    per_center_value: float

    def cycles(self, k: int, d: int) -> float:
        return self.fixed + d * self.per_column + k * (self.per_center + d * self.per_center_value)


@dataclass(frozen=True)
class Tuning:
    # Threads
    work_per_thread: int = 2_000_000  # rows x columns x centres that repay one more thread
    small_job: float = 15_000  # below this, a job neither wakes threads nor releases the GIL
    thread_job: float = 7000  # a job gets a thread for each of these
    short_job: float = 1e7  # below this, a team can lose more than it gains on crowded cores,
    longest_retreat: float = 0.1  # and is then left out for up to so many seconds
    longest_task: float = 2e8  # between two looks for Ctrl-C
    longest_spin: float = 2e-4  # seconds that a thread of kmeans_many waits awake for the GIL

    # Prices
    measure_cycles: float = 40  # of one exact cost,
    measure_value_cycles: float = 0.5  # plus this for each dense value,
    measure_sparse_cycles: float = 4  # or each stored one
    visit_cycles: float = 25  # of listing a row and gathering its code

    # Rows that are stored by column
    by_column_factor: float = 6  # on the price of a value in one exact cost
    panel_gap_bytes: int = 80  # between wanted values, up to which all between are read too

    # The screen
    direct_rows: int = 4  # setting one up costs as much as measuring so many rows,
    direct_work: int = 20_000  # plus so many values
    screen_from_rows: int = 8
    widest_for_part_of_a_tile: int = 1024
    float_up_to_columns: int = 4
    float_up_to_values_in_one_pass: int = 128  # columns x clusters
    int8_from_columns: int = 24
    int8_from_columns_in_one_pass: int = 48
    int8_from_columns_with_bounds: int = 48  # below this, looser bounds cost more than it saves
    int8_from_rows: int = 2048
    int8_from_clusters: int = 20
    int8_in_one_pass_always_from_columns: int = 128
    rows_to_probe: int = 2048  # from here on, a sample first tests whether the codes are too coarse
    rows_per_copy_check: int = 32  # from so many rows a centre, equal centres are looked for
    wide_from_columns: int = 160  # such rows are coded one at a time; it must be at least 64
    crowd: int = 6  # from so many close calls a row, each row settles its own in one go
    crowd_up_to_columns: int = 2048  # beyond, it is the centres that should stay in cache
    floors_from_centers: int = 16  # in a crowd, for a row's few huge values to be tried first
    longest_part: int = 1024  # of a list of centres, so that a thread's keys stay within 128 kB

    # The projection
    project_from_rows: int = 8192
    project_from_words: int = 16_000  # of all the centres' codes
    projected_share: float = 0.75  # of the cycles without it, above which it is not used
    loose_bounds_share: float = 0.4  # above this, it does not make up for the looser bounds
    row_fetch_cycles: float = 60  # that seeding waits for the whole code of a row in doubt
    pair_key_cycles: float = 20  # of one key alone,
    pair_key_factor: float = 3  # plus so many times its cycles in a tile

    # The search
    boxes_from_rows: int = 1000
    boxes_from_clusters: int = 6
    boxes_from_clusters_in_one_pass: int = 200
    groups_from_rows: int = 1000
    bound_each_below_clusters: int = 48  # a bound for each centre is short beside the row,
    bound_each_from_columns_per_cluster: int = 16  # where there are so many columns
    group_sizes: tuple[tuple[int, int], ...] = ((512, 16), (96, 32), (0, 64))  # from columns: size
    least_groups: int = 4
    flat_block: int = 4096  # rows in a task: without bounds,
    bounds_block: int = 8192  # with one lower bound or narrow rows,
    group_block: int = 2048  # and with groups, whose visitors' codes should stay in cache
    bounds_passes: float = 8  # the passes that a search with bounds expects,
    bounds_share: float = 0.6  # and the share of the keys that each computes
    whole_tile_share: float = 0.75  # with more of a block's rows in doubt, all are labelled anew

    # A codebook
    unscreened_centers: int = 4  # so many are quicker to measure than a row is to code
    unscreened_pair_up_to_columns: int = 64  # two centres likewise, for a batch's distances
    centers_to_probe: int = 32  # as rows, to test whether the codes are too coarse
    finer_query_price: float = 4  # of the next precision for one row, in scans of a batch's row
    query_cycles: float = 350  # that a row takes beyond its time in an ordinary pass
    pass_cycles: float = 60_000  # of setting up an ordinary pass,
    center_value_cycles: float = 4  # plus this for each value of the centres
    query_cycles_per_thread: float = 30_000  # that repay a team
    ready_from_rows: int = 12  # a pass that is kept ready beats queries,
    columns_per_later_row: int = 32  # a row later for each so many columns,
    ready_up_to_clusters: int = 256  # for a codebook this short
    ready_up_to_values: int = 2**16  # and this small,
    ready_up_to_setups: float = 12  # and for a batch that takes as long as so many set-ups
    ready_row: RowPrice = RowPrice(20, 1, 12 / 64, 1 / 64)
    in_place_row: RowPrice = RowPrice(40, 1 / 3, 4, 1 / 24)
    in_place_from_rows: int = 4  # float32 rows are quicker to read in place than to code,
    in_place_up_to_clusters: int = 24  # for so many centres, or the root of twice the width,
    in_place_range: float = 1e8  # whose values are within this factor of 1
    longest_query_list: int = 256  # of nearest centres: a query keeps it sorted, a pass in a heap

    # Many problems
    spread_from_work: float = 1e6  # rows x columns x centres of one, to get a thread to itself,
    spread_up_to_work: float = 2e9  # up to where threads share one fit just as well
    passes_in_a_fit: float = 8  # what a fit of a sample is worth, beside the pass over all rows
    values_to_level_at_once: int = 2**17  # by each thread, in problems of one column

    # Sparse rows
    narrow_from_columns: int = 4096  # from here on, columns without a value are left out of a fit


TUNING = Tuning()
