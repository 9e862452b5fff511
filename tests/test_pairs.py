"""Each pair of options works, or is refused by name, as the table in docs/api.md says."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from kmeans_core import assign, choose_k, kmeans

X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[9, 0], [0, 9]], [15, 45], axis=0)


def on_dask(rows):
    return pytest.importorskip("dask.array").from_array(rows, chunks=(30, 2))


# By the table's name: a pattern for that name in a refusal, and the arguments.
FEATURES = {
    "`size_min`": ("size_min", {"size_min": 18}),
    "`size_max`": ("size_max", {"size_max": 22}),
    "`balanced`": ("balanced", {"balanced": True}),
    "`fixed`": ("fixed", {"fixed": [[1.0, 8.0]]}),
    "`refine`": ("refine", {"refine": True}),
    "`max_samples`": ("max_samples", {"max_samples": 30}),
    "`init`": ("init", {"init": "k-means||"}),
    "`n_init`": ("n_init", {"n_init": 2}),
    "`stop`": ("stop", {"stop": "objective"}),
    "`empty`": ("empty", {"empty": "keep"}),
    "`history`": ("history", {"history": True}),
    "`callback`": ("callback", {"callback": lambda state: False}),
    "`sample_weight`": ("sample_weight", {"sample_weight": np.ones(60)}),
    '`"cosine"`': ("cosine", {"metric": "cosine"}),
    '`"manhattan"`': ("manhattan", {"metric": "manhattan"}),
    '`"minkowski"`': ("minkowski", {"metric": "minkowski", "p": 3}),
    "`p=inf`": ("p=inf|minkowski", {"metric": "minkowski", "p": np.inf}),
    '`"hierarchical"`': ("hierarchical", {"algorithm": "hierarchical"}),
    "sparse X": ("Sparse", {"store": scipy.sparse.csr_array}),
    "Dask X": ("Dask", {"store": on_dask}),
    "`choose_k`": ("choose_k|Dask", {"choose": True}),
}


def read_table():
    text = (Path(__file__).resolve().parents[1] / "docs/api.md").read_text(encoding="utf-8")
    section = text.split("### Options together")[1].split("\n#")[0]
    rows = re.findall(r"^\| (.*?) \| (.*?) \|$", section, re.MULTILINE)[2:]
    return {
        frozenset((one, other))
        for ones, others in rows
        for one in ones.split(", ")
        for other in others.split(", ")
    }


REFUSED = read_table()
PAIRS = [
    (a, b)
    for a, b in combinations(FEATURES, 2)
    if not FEATURES[a][1].keys() & FEATURES[b][1].keys()
]


def run(store=np.asarray, choose=False, **options):
    if choose:
        return choose_k(store(X), min_k=3, max_k=3, random_state=0, **options).clustering
    return kmeans(store(X), 3, random_state=0, max_iter=5, **options)


def test_every_pair_of_the_table_is_walked():
    assert REFUSED
    assert set(map(frozenset, PAIRS)) >= REFUSED


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_a_pair(a, b):
    options = FEATURES[a][1] | FEATURES[b][1]
    if {a, b} in REFUSED:
        with pytest.raises(ValueError, match=FEATURES[a][0]) as refusal:
            run(**options)
        assert refusal.match(FEATURES[b][0])
        return
    result = run(**options)
    labels = np.asarray(result.labels)
    sizes = np.bincount(labels, minlength=3)
    assert options.get("size_min", 0) <= sizes.min() <= sizes.max() <= options.get("size_max", 60)
    if "balanced" in options:
        assert sizes.tolist() == [20, 20, 20]
    if "fixed" in options:
        assert_array_equal(result.centers[:1], options["fixed"])
    if not options.keys() & {"size_min", "size_max", "balanced"}:
        metric = {name: options[name] for name in options.keys() & {"metric", "p"}}
        assert_array_equal(labels, assign(X, result.centers, **metric))


def test_what_assign_refuses_with_limits():
    with pytest.raises(ValueError, match="balanced cannot be used with n_nearest"):
        assign(X, X[:3], balanced=True, n_nearest=2)
    with pytest.raises(ValueError, match="size_min cannot be used with p=inf"):
        assign(X, X[:3], size_min=1, metric="minkowski", p=np.inf)
    with pytest.raises(ValueError, match="size_max cannot be used with Dask"):
        assign(on_dask(X), X[:3], size_max=30)
