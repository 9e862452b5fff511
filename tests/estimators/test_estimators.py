"""The estimators in the places where scikit-learn's are used, and without scikit-learn."""

import inspect
import pickle
import subprocess
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_nearest, blobs, costs
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import kmeans_core
from kmeans_core import KMeans, MiniBatchKMeans, k_means

both = pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
SIX = [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]


@pytest.fixture
def X(rng):
    return blobs(rng, 1500, 4, 5)


def test_worked_examples():
    model = KMeans(2, random_state=0).fit(SIX)
    assert_array_equal(model.labels_, np.int32([1, 1, 1, 0, 0, 0]), strict=True)
    assert_array_equal(model.cluster_centers_, [[10, 2], [1, 2]])
    assert_array_equal(model.predict([[0, 0], [12, 3]]), [1, 0])
    assert (model.inertia_, model.score(SIX), model.stop_reason_) == (16, -16, "labels")
    rows = [(1, 1), (20, 12), (56, 67), (14, 1), (20, 4), (6, 8), (7, 7)]
    model = KMeans(3, init=[(10, 5), (20, 1), (40, 2)])
    assert_array_equal(model.fit_predict(rows), [0, 1, 2, 0, 1, 0, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [KMeans(), MiniBatchKMeans(), MiniBatchKMeans(batch_size=10)], ids=repr
)
def test_scikit_learns_own_checks(model):
    name = type(model).__name__
    # Repeating a row changes the random draws, as it does in scikit-learn.
    excused = "check_sample_weight_equivalence_on_{}_data"
    excused = {excused.format(kind): "draws" for kind in ("dense", "sparse")}
    estimator_checks.check_estimator(model, expected_failed_checks=excused)
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
    ):
        check(name, model)


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "kmeans_plusplus"])
def test_signatures_hold_scikit_learns(name):
    def described(library):
        parameters = inspect.signature(getattr(library, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    theirs = described(sklearn.cluster)
    assert described(kmeans_core)[0] == theirs[0]  # the others go by keyword
    assert set(described(kmeans_core)) >= set(theirs)


@both
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_attributes_and_dtypes_are_scikit_learns(Estimator, X, dtype):
    frame = pd.DataFrame((X * 10).astype(dtype), columns=list("abcd"))
    ours = Estimator(5).fit(frame)
    theirs = getattr(sklearn.cluster, Estimator.__name__)(5).fit(frame)
    for name in (n for n in dir(theirs) if not n.startswith("_")):
        assert hasattr(ours, name)
        if name.endswith("_"):
            mine, wanted = getattr(ours, name), getattr(theirs, name)
            assert type(mine) is type(wanted), name
            assert np.asarray(mine).dtype == np.asarray(wanted).dtype, name
            assert np.shape(mine) == np.shape(wanted), name
    assert ours.transform(frame).dtype == theirs.transform(frame).dtype
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("options", [{}, {"init": "random"}, {"n_init": 3, "algorithm": "elkan"}])
def test_results_are_scikit_learns(X, rng, options):
    ours = KMeans(7, random_state=3, **options).fit(X)
    theirs = sklearn.cluster.KMeans(7, random_state=3, **options).fit(X)
    new, weights = blobs(rng, 50, 4, 5), rng.random(50)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.predict(new), theirs.predict(new))
    assert_allclose(ours.transform(new), theirs.transform(new))
    assert_allclose(ours.score(new, None, weights), theirs.score(new, None, weights))
    for extra in ({}, {"return_n_iter": True}):
        pairs = (
            f(X, 7, random_state=3, **options, **extra) for f in (k_means, sklearn.cluster.k_means)
        )
        for mine, wanted in zip(*pairs, strict=True):
            assert_allclose(mine, wanted)


@both
def test_pipeline_search_and_output(Estimator, X):
    pipeline = make_pipeline(StandardScaler(), Estimator(random_state=0))
    step = Estimator.__name__.lower()
    search = GridSearchCV(pipeline, {f"{step}__n_clusters": [2, 5]}, cv=2).fit(X)
    assert search.best_params_ == {f"{step}__n_clusters": 5}
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X)) + 7)
    out = clone(search.best_estimator_).set_output(transform="pandas").fit_transform(frame)
    assert list(out.columns) == [f"{step}{j}" for j in range(5)]
    assert out.index.equals(frame.index)
    assert_allclose(out, search.transform(X))


@both
def test_metadata_routing(Estimator, X, rng):
    weights, first, rest = rng.random(len(X)), np.arange(900), np.arange(900, len(X))
    with sklearn.config_context(enable_metadata_routing=True):
        model = Estimator(3, random_state=0).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        scores = cross_validate(model, X, params={"sample_weight": weights}, cv=[(first, rest)])
    direct = Estimator(3, random_state=0).fit(X[first], sample_weight=weights[first])
    assert scores["test_score"][0] == direct.score(X[rest], sample_weight=weights[rest])


def test_pickle_workers_and_threads(X):
    models = [KMeans(5, random_state=0, history=True), MiniBatchKMeans(5, random_state=0)]
    from_workers = joblib.Parallel(2)(joblib.delayed(model.fit)(X) for model in models)
    for model, other in zip(models, from_workers, strict=True):
        copy = pickle.loads(pickle.dumps(model.fit(X)))
        assert_array_equal(other.cluster_centers_, copy.cluster_centers_)
        with ThreadPoolExecutor(4) as pool:
            for labels in pool.map(copy.predict, [X] * 8):
                assert_array_equal(labels, model.labels_)


def test_a_subclass_may_add_parameters(X, tmp_path):
    class Shifted(KMeans):
        def __init__(self, shift=1.0, n_clusters=3):
            super().__init__(n_clusters, random_state=0)
            self.shift = shift

    model = clone(Shifted(2.0)).fit(X)
    assert model.get_params() == {"shift": 2.0, "n_clusters": 3}
    model.save(tmp_path / "model.npz")
    assert_array_equal(kmeans_core.load(tmp_path / "model.npz").predict(X), model.labels_)


@both
def test_centres_set_by_hand_or_changed_in_place_are_used(Estimator):
    for model in Estimator(2), Estimator(2).fit(SIX):
        model.cluster_centers_ = [[0, 0], [5, 5], [9, 9]]
        assert_array_equal(model.predict([[8, 8], [1, 1]]), [2, 0])
        model.cluster_centers_ = np.array([[0.0, 0], [5, 5]])
        assert model.predict([[1, 1]]) == [0]
        model.cluster_centers_[0] = 100
        assert model.predict([[1, 1]]) == [1]
        model.cluster_centers_[0, 1] = np.nan
        with pytest.raises(ValueError, match=r"centers contains NaN.*row 0, column 1"):
            model.predict([[1, 1]])


def test_from_centers_copies_and_checks():
    centers = np.float32([[0, 1], [1, 0]])
    model = KMeans.from_centers(centers, metric="manhattan")
    centers[:] = 7
    assert_array_equal(model.transform([[2, 2]]), [[3, 3]])
    assert (model.n_clusters, model.n_features_in_, model.cluster_centers_.dtype) == (2, 2, "f4")
    named = KMeans.from_centers(pl.DataFrame({"x": [0, 1], "y": [1.0, 0]}))
    assert list(named.feature_names_in_) == ["x", "y"]
    for bad, options, cause in [
        ([[0, np.inf]], {}, "centers.*infinity at row 0, column 1"),
        ([0, 1], {}, "2D array for centers"),
        ([[0, 0]], {"metric": "cosine"}, "all zero"),
        ([[0, 1]], {"n_clusters": 3}, "n_clusters=3"),
        ([[0, 1]], {"metric": "taxi"}, "'taxi'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            KMeans.from_centers(bad, **options)


@pytest.mark.parametrize(("fitted", "given"), [("f4", "f8"), ("f8", "f4")])
def test_the_other_float_type_at_predict_is_exact(rng, fitted, given):
    X = blobs(rng, 3000, 3, 6) + 4e6
    model = KMeans(6, random_state=0).fit(X.astype(fitted))
    assert_nearest(X.astype(given), model.cluster_centers_, model.predict(X.astype(given)))


def test_float32_far_from_the_origin():
    centers = np.float32([[4208292, 2335623.5, 4171305], [4208843.5, 2334869.5, 4171171.5]])
    row, model = np.float32([[4208848, 2334863.5, 4171170.2]]), KMeans.from_centers(centers)
    assert model.predict(row) == [1]
    assert_allclose(model.transform(row), np.sqrt(costs(row, centers)), rtol=1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_scaling_is_applied_first_and_dropped_by_a_fit(X, metric):
    mean, scale = X.mean(0), X.std(0)
    plain = KMeans(4, metric=metric, random_state=0).fit((X - mean) / scale)
    model = KMeans.from_centers(plain.cluster_centers_, metric=metric)
    model.scaling_ = mean, scale
    assert_array_equal(model.predict(X), plain.labels_)
    assert_array_equal(model.transform(X), plain.transform((X - mean) / scale))
    assert model.score(X, sample_weight=2) == -2 * plain.inertia_
    assert model.fit(X).scaling_ is None


@both
def test_errors_and_warnings_are_of_scikit_learns_kinds(Estimator):
    for method in ("predict", "transform", "score", "save"):
        with pytest.raises(NotFittedError):
            getattr(Estimator(), method)(SIX)
    with pytest.raises(ValueError, match="n_samples=6 should be >= n_clusters=8"):
        Estimator().fit(SIX)
    with pytest.warns(RuntimeWarning, match="only one init"):
        Estimator(2, init=SIX[:2], n_init=3).fit(SIX)
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows") as caught:
        Estimator(3).fit([[0], [0], [1], [1]])
    assert [warning.filename for warning in caught] == [__file__]


@both
@pytest.mark.parametrize("value", ["nonsense", -1, object()], ids=["text", "-1", "object"])
def test_every_parameter_is_checked_at_fit_and_explained(Estimator, value):
    for name in Estimator().get_params():
        assert f"\n{name}=" in Estimator.__doc__
        with pytest.raises(ValueError, match=f"'{name}' parameter") as caught:
            Estimator(2).set_params(**{name: value}).fit(SIX)
        assert repr(value) in str(caught.value)


@both
def test_a_failed_fit_leaves_the_model_as_it_was(Estimator):
    model = Estimator(2).fit(pd.DataFrame(SIX, columns=["a", "b"]))
    before = dict(vars(model))
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[0, 1, np.nan], [1, 2, 3]])
    assert vars(model).keys() == before.keys()
    assert all(getattr(model, name) is value for name, value in before.items())


WITH_NUMPY_ALONE = """
import importlib.util, pickle
import kmeans_core
assert not any(map(importlib.util.find_spec, ["sklearn", "scipy", "pandas"]))
X = [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]
for Estimator in kmeans_core.KMeans, kmeans_core.MiniBatchKMeans:
    model = Estimator(3).set_params(n_clusters=2, random_state=0)
    try:
        model.predict(X)
    except ValueError as error:
        print(type(error).__name__, model, model.get_params()["n_clusters"])
    model.fit(X).save("model.npz")
    for copy in kmeans_core.load("model.npz"), pickle.loads(pickle.dumps(model)):
        assert (copy.predict(X) == model.labels_).all()
        print(copy.score(X), copy.transform(X).shape)
"""


def test_plain_classes_in_an_environment_with_numpy_alone(tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": str(home), "platbase": str(home)})
    numpy_folder = Path(np.__file__).parent
    for folder in Path(kmeans_core.__file__).parent, *numpy_folder.parent.glob("numpy*"):
        Path(paths["platlib"], folder.name).symlink_to(folder)
    command = [Path(paths["scripts"], "python"), "-I", "-c", WITH_NUMPY_ALONE]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed == "".join(
        f"NotFittedError {name}(n_clusters=2, random_state=0) 2\n" + "-16.0 (6, 2)\n" * 2
        for name in ("KMeans", "MiniBatchKMeans")
    )
