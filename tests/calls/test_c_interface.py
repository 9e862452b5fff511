"""A Codebook without the GIL: from Cython, from Numba, and with every kind of bad argument."""

import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np
import pytest

from kmeans_core import Codebook, assign

FLOAT64, FLOAT32, FLOAT16, BFLOAT16, UINT8, INT8 = range(6)
OK, NOT_FINITE, UNDERFLOW, BAD_ARGUMENT = range(4)

EXTENSION = """
from cython.parallel cimport prange
from kmeans_codebook cimport *
from libc.stdint cimport int32_t

def label(codebook, const float[:, ::1] X, int32_t[:, ::1] labels, double[:, ::1] distances):
    cdef const kmeans_codebook* book = kmeans_codebook_at(codebook.address)
    cdef Py_ssize_t i, failures = 0
    assert book.version == KMEANS_CODEBOOK_VERSION == 1
    assert (book.n_centers, book.n_columns) == codebook.centers.shape
    for i in prange(X.shape[0], nogil=True, num_threads=3):
        failures += KMEANS_OK != kmeans_assign(
            book, &X[i, 0], KMEANS_FLOAT32, 1, X.shape[1], labels.shape[1], &labels[i, 0],
            &distances[i, 0])
    return failures

def refuses_an_older_package():
    cdef kmeans_codebook older = kmeans_codebook(KMEANS_CODEBOOK_VERSION - 1, 1, 1)
    cdef const kmeans_codebook* book = kmeans_codebook_at(<size_t>&older)
    return not book and kmeans_assign(book, NULL, 0, 0, 1, 1, NULL, NULL) == KMEANS_BAD_ARGUMENT

TYPES = KMEANS_FLOAT64, KMEANS_FLOAT32, KMEANS_FLOAT16, KMEANS_BFLOAT16, KMEANS_UINT8, KMEANS_INT8
STATUSES = KMEANS_OK, KMEANS_NOT_FINITE, KMEANS_UNDERFLOW, KMEANS_BAD_ARGUMENT, KMEANS_NO_MEMORY
"""
SETUP = """
import sys
import kmeans_core
from Cython.Build import cythonize
from setuptools import Extension, setup

include, openmp = [kmeans_core.get_include()], ["-fopenmp"] * (sys.platform == "linux")
extension = Extension("caller", ["caller.pyx"], include_dirs=include, extra_link_args=openmp,
                      extra_compile_args=["-O0", *openmp])
setup(ext_modules=cythonize([extension], include_path=include))
"""


@pytest.fixture
def case(rng):
    """A codebook, rows with a NaN in row 5, and arrays for three nearest centres."""
    X = rng.normal(size=(700, 40)).astype(np.float32)
    X[5, 39] = np.nan
    return Codebook(rng.normal(size=(600, 40))), X, np.empty((700, 3), np.int32), np.empty((700, 3))


def check(codebook, X, labels, distances):
    assert (labels[5] == -1).all()
    assert np.isnan(distances[5]).all()
    expected = assign(np.delete(X, 5, 0), codebook.centers, n_nearest=3, return_distances=True)
    np.testing.assert_array_equal(np.delete(labels, 5, 0), expected[0])
    np.testing.assert_array_equal(np.delete(distances, 5, 0), expected[1])


def test_cython_calls_it_inside_prange(case, tmp_path):
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    (tmp_path / "caller.pyx").write_text(EXTENSION)
    (tmp_path / "setup.py").write_text(SETUP)
    command = [sys.executable, "setup.py", "build_ext", "--inplace"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (path,) = (path for path in tmp_path.glob("caller.*") if path.suffix in (".so", ".pyd"))
    caller = module_from_spec(spec := spec_from_file_location("caller", path))
    spec.loader.exec_module(caller)
    assert caller.label(*case) == 1
    check(*case)
    assert caller.refuses_an_older_package()
    assert (tuple(range(6)), tuple(range(5))) == (caller.TYPES, caller.STATUSES)


def test_numba_calls_it_without_the_gil(case):
    numba = pytest.importorskip("numba")

    @numba.njit(nogil=True)
    def label(c_assign, address, X, labels, distances):
        failures = 0
        for i in range(len(X)):
            out = labels[i].ctypes.data, distances[i].ctypes.data
            failures += c_assign(address, X[i].ctypes.data, FLOAT32, 1, X.shape[1], 3, *out) != OK
        return failures

    assert label(case[0].c_assign, case[0].address, *case[1:]) == 1
    check(*case)


def call(codebook, X, kind, labels, distances=None, **changes):
    arguments = {
        "codebook": codebook.address,
        "rows": X.ctypes.data,
        "kind": kind,
        "n": len(X),
        "d": X.shape[1],
        "m": labels.shape[1],
        "labels_at": labels.ctypes.data,
        "distances": None if distances is None else distances.ctypes.data,
    }
    return codebook.c_assign(*(arguments | changes).values())


def test_a_bad_row_spoils_only_itself(case):
    assert call(*case[:2], FLOAT32, *case[2:]) == NOT_FINITE
    check(*case)


@pytest.mark.parametrize("kind", range(6))
def test_every_type_of_value(rng, kind):
    X, labels = rng.integers(100, size=(40, 5)).astype(np.float32), np.empty((40, 1), np.int32)
    codebook = Codebook(rng.uniform(0, 100, (30, 5)))
    stored = X.astype("dfefBb"[kind])
    if kind == BFLOAT16:
        stored = (stored.view(np.uint32) >> 16).astype(np.uint16)
    assert call(codebook, stored, kind, labels) == OK
    np.testing.assert_array_equal(labels[:, 0], assign(X, codebook.centers))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite(rng, metric, value):
    codebook, labels = Codebook(rng.normal(size=(50, 2)), metric=metric), np.empty((1, 2), np.int32)
    assert call(codebook, np.array([[1, value]]), FLOAT64, labels) == NOT_FINITE
    assert labels.tolist() == [[-1, -1]]


def test_costs_that_float64_cannot_hold():
    codebook, labels = Codebook([[0], [0], [1e-200], [1], [1]]), np.empty((3, 1), np.int32)
    assert call(codebook, np.array([[1.0], [0], [1e200]]), FLOAT64, labels) == UNDERFLOW
    assert labels.tolist() == [[3], [-1], [-1]]


@pytest.mark.parametrize(
    "change",
    [
        {"rows": None},
        {"labels_at": None},
        {"n": -1},
        {"d": 39},
        {"m": 0},
        {"m": 601},
        {"m": 2**32 + 1},
    ],
)
def test_a_bad_argument_writes_nothing(case, change):
    codebook, X, labels, _ = case
    labels[:] = 7
    assert call(codebook, X, FLOAT32, labels, **change) == BAD_ARGUMENT
    assert call(codebook, X, 6, labels) == call(codebook, X, -1, labels) == BAD_ARGUMENT
    assert codebook.c_assign(None, X.ctypes.data, 1, 1, 40, 1, None, None) == BAD_ARGUMENT
    assert call(codebook, X, FLOAT32, labels, n=0, rows=None) == OK
    assert (labels == 7).all()
