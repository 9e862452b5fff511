"""No kernel trusts the arrays that it is handed."""

import numpy as np
import pytest
import scipy.sparse

from kmeans_core._core.backend import kernels
from kmeans_core._core.data import read_data
from kmeans_core._data.options import Options

ROWS, TEAM = kernels.Rows(np.arange(40.0).reshape(20, 2)), kernels.Team(1)
READ_ONLY = np.frombuffer(bytes(80), np.int32)


@pytest.mark.parametrize(
    "labels",
    [np.zeros(19, np.int32), np.zeros(20), np.zeros(40, np.int32)[::2], READ_ONLY, None],
)
def test_an_output_needs_its_dtype_length_and_layout(labels):
    with pytest.raises(ValueError, match="20 contiguous writable values of int32"):
        kernels.Search(kernels.Screen(ROWS, 2, TEAM), kernels.ExactCosts(ROWS, 2, TEAM), labels)


def test_inputs_are_checked_too():
    with pytest.raises(ValueError, match="20 contiguous values of float64"):
        kernels.Sums(ROWS, np.ones(20, np.float32), 2, TEAM)
    with pytest.raises(ValueError, match="4 contiguous writable"):
        kernels.Sums(ROWS, None, 2, TEAM).write_means(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="complex"):
        kernels.Rows(np.zeros((2, 2), np.complex64))
    with pytest.raises(IndexError, match="no row 20"):
        ROWS.take(np.array([20], np.intp))


def test_a_screen_without_lists_is_refused_by_a_search_that_needs_them():
    rows = read_data(scipy.sparse.csr_array(np.eye(4)), Options()).rows
    screen, exact = kernels.SparseScreen(rows, TEAM), kernels.ExactCosts(rows, 2, TEAM)
    with pytest.raises(ValueError, match="cannot score a group"):
        kernels.Bounds(screen, exact, lambda _: 2).label(np.eye(4))
