"""What editors, type checkers, help() and pickle see."""

import doctest
import pickle
import pickletools
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest

import kmeans_core
from kmeans_core import _keywords
from kmeans_core._data import options

X = [[0, 0], [0, 2], [9, 1], [9, 3]]


@pytest.mark.parametrize(
    ("keywords", "group"),
    [
        (_keywords.MeasuringKeywords, options.Measuring),
        (_keywords.LimitingKeywords, options.Limiting),
        (_keywords.FittingKeywords, options.FullFitting),
    ],
)
def test_the_keywords_are_the_options(keywords, group):
    declared = {
        name: kind.__forward_arg__.replace("Iteration", "Any")
        for name, kind in keywords.__annotations__.items()
    }
    assert declared == {option.name: option.type for option in fields(group)}


def test_mypy_tells_good_calls_from_bad(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text("""
import numpy as np
from kmeans_core import KMeans, MiniBatchKMeans, assign, k_means, kmeans

X = np.zeros((9, 2))
a, b, c = k_means(X, 2)
a, b, c, n_iter = k_means(X, 2, return_n_iter=True, init=X[:2])
labels, distances = assign(X, a, return_distances=True, metric="cosine")
inertia: float = KMeans(2, n_init="auto").fit(X).inertia_
MiniBatchKMeans(2, batch_size=3, tol=0.1).partial_fit(X).predict(X)
kmeans(X, 2, max_itr=3)  # type: ignore[call-arg]
kmeans(X, 2, metric="cosin")  # type: ignore[arg-type]
KMeans(2, max_itr=3)  # type: ignore[call-arg]
KMeans(2, metric="cosin")  # type: ignore[arg-type]
assign(X, a, tol=0)  # type: ignore[call-overload]
""")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "use.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "name", ["kmeans", "kmeans_many", "assign", "KMeans", "MiniBatchKMeans", "ISODATA"]
)
def test_help_has_the_values_of_options_and_an_example_that_runs(name):
    text = getattr(kmeans_core, name).__doc__
    assert "'euclidean', 'manhattan', 'minkowski', 'cosine'" in text
    assert ("cluster_centers_:" in text) == name[0].isupper()
    example = doctest.DocTestParser().get_doctest(
        text, {name: getattr(kmeans_core, name)}, name, None, None
    )
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.skipif(np.__version__.startswith("1."), reason="NumPy 2 wrote the pickle")
def test_pickles_of_the_first_release_open():
    path = Path(__file__).parent / "estimators/models/release-0.1.0.pickle"
    # In a new process, where pickle is the first to import the package.
    code = f"""
import pickle
*models, clustering, choice = pickle.load(open({str(path)!r}, "rb"))
assert [type(model).__name__ for model in models] == ["KMeans", "MiniBatchKMeans", "ISODATA"]
for model in models:
    assert (model.predict({X}) == model.labels_).all()
    assert model.fit({X}).inertia_ == 4
assert clustering.inertia == choice.clustering.inertia == 4
"""
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_new_pickles_name_only_the_package():
    things = [
        kmeans_core.KMeans(2, history=True).fit(X),
        kmeans_core.MiniBatchKMeans(2).fit(X),
        kmeans_core.ISODATA(2).fit(X),
        kmeans_core.choose_k(X, min_k=2, max_k=2),
    ]
    words = {str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(things))}
    assert {word for word in words if word.startswith("kmeans_core")} == {"kmeans_core"}


@pytest.mark.parametrize("name", sorted(set(kmeans_core.__all__)))
def test_annotations_resolve(name):
    public = getattr(kmeans_core, name)
    assert set(get_type_hints(public)) >= set(getattr(public, "__annotations__", ()))
