# The kernels' share of kmeans_core/_core/tuning.py, which explains each entry.

ctypedef struct Tuning:
    double small_job, short_job, longest_retreat, longest_task, longest_spin
    int longest_part, crowd, crowd_up_to_columns, floors_from_centers, wide_from_columns
    double measure_cycles, measure_value_cycles, measure_sparse_cycles, visit_cycles
    double thread_job
    Py_ssize_t panel_gap_bytes
    double pair_key_cycles, pair_key_factor, projected_share, loose_bounds_share
    double row_fetch_cycles
    double by_column_factor
    Py_ssize_t flat_block, bounds_block, group_block, rows_per_copy_check, rows_to_probe
    Py_ssize_t unscreened_pair_up_to_columns
    double bounds_passes, bounds_share, whole_tile_share

cdef Tuning TUNING


def tune(Tuning values):
    global TUNING
    TUNING = values
