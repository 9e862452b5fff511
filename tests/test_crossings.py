"""Where features meet: odd but legal arguments and data, through several entry points."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from kmeans_core import ISODATA, KMeans, MiniBatchKMeans, choose_k, kmeans_plusplus, load

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X = np.random.default_rng(0).normal(size=(600, 3)) + np.repeat([[0], [8], [16]], 200, axis=0)
STORAGES = [np.asarray, scipy.sparse.csr_array]


@pytest.mark.parametrize(
    ("Estimator", "options"),
    [
        (KMeans, {"max_iter": np.uint8(255)}),
        (KMeans, {"refine": np.True_, "max_samples": np.int8(127)}),
        (KMeans, {"tol": np.float16(0.125)}),
        (MiniBatchKMeans, {"batch_size": np.uint8(200), "max_no_improvement": np.uint8(3)}),
        (ISODATA, {"max_rounds": np.uint8(255), "min_size": np.uint8(130), "max_std": np.int8(9)}),
    ],
)
def test_numpy_scalars_act_as_pythons(Estimator, options):
    pythons = {name: value.item() for name, value in options.items()}
    ours, wanted = (Estimator(4, random_state=0, **o).fit(X * 1e4) for o in (options, pythons))
    assert_array_equal(ours.cluster_centers_, wanted.cluster_centers_)


def test_functions_take_numpy_scalars():
    assert choose_k(X, min_k=np.int8(2), max_k=np.int8(127)).k == 3
    ours, wanted = (
        kmeans_plusplus(X, 9, n_local_trials=trials, random_state=0)[1]
        for trials in (np.uint8(200), 200)
    )
    assert_array_equal(ours, wanted)


def test_a_long_double_option_is_saved(tmp_path):
    KMeans.from_centers(X[:2], tol=np.longdouble(0.5)).save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").tol == 0.5


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("store", STORAGES)
@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_refining_under_cosine_leaves_every_centre_a_direction(Estimator, store):
    rows = store(np.array([[0.0, 0], [1, 0], [2, 0], [0, 3]]))
    model = Estimator(3, metric="cosine", refine=True, random_state=0).fit(rows)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert model.inertia_ == 1
    assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("store", STORAGES)
@pytest.mark.parametrize("search", [choose_k, lambda rows: ISODATA(2).fit(rows)])
def test_groups_whose_squares_vanish_are_not_taken_for_one(search, store):
    with pytest.raises(ValueError, match="too small"):
        search(store(X * 1e-170))


@pytest.mark.parametrize("criterion", ["elbow", "silhouette", "calinski_harabasz"])
def test_zero_rows_change_no_score_under_cosine(criterion):
    rows = np.eye(3).repeat(50, axis=0) + 0.05 * np.random.default_rng(0).normal(size=(150, 3))
    options = {"metric": "cosine", "criterion": criterion, "max_k": 8, "random_state": 0}
    padded = choose_k(np.vstack([rows, np.zeros((150, 3))]), **options)
    assert padded.scores == pytest.approx(choose_k(rows, **options).scores)
    assert padded.k == 3
    assert padded.clustering.inertia > 150


@pytest.mark.parametrize("compute_labels", [True, False])
def test_a_batch_too_large_for_float32_centres_leaves_the_model_alone(compute_labels):
    model = MiniBatchKMeans(3, compute_labels=compute_labels).partial_fit(X.astype(np.float32))
    before = model.cluster_centers_.copy()
    with pytest.raises(ValueError, match="float32 centres"):
        model.partial_fit(X * 1e60)
    assert_array_equal(model.cluster_centers_, before)
