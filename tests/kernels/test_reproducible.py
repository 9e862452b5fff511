"""One input and one seed give the same bits on any number of threads, in any build."""

import os
import subprocess
import sys

import fingerprint
import pytest

import kmeans_core

BUILDS = kmeans_core.info()["available_instruction_sets"]


def run(build, *arguments):
    environment = {**os.environ, "KMEANS_CORE_ISA": build}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def expected():
    return fingerprint.fingerprint(1)


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_threads(expected, threads):
    assert fingerprint.fingerprint(threads) == expected


@pytest.mark.parametrize("build", BUILDS)
def test_builds(expected, build):
    assert run(build, fingerprint.__file__, "3").stdout.split() == [build, expected]


@pytest.mark.parametrize("build", [b for b in BUILDS if b != kmeans_core.info()["instruction_set"]])
def test_the_screens_of_the_other_builds(build):
    screens = os.path.join(os.path.dirname(__file__), "test_screens.py")
    done = run(build, "-P", "-m", "pytest", "-p", "no:cacheprovider", screens)
    assert done.returncode == 0, done.stdout


def test_an_unknown_build_is_refused():
    assert "KMEANS_CORE_ISA is 'mmx'" in run("mmx", fingerprint.__file__, "1").stderr


def test_silhouettes_and_choices_in_every_build():
    code = """
import numpy as np, kmeans_core as K
X = np.random.RandomState(0).standard_exponential((700, 11))
choice = K.choose_k(X, max_k=12)
labels = choice.clustering.labels
print(choice.scores, [K.silhouette_score(X, labels, metric=m) for m in ("manhattan", "cosine")])
"""
    (answer,) = {run(build, "-P", "-c", code).stdout for build in BUILDS}
    assert answer.startswith("{1: 0.0, 2: 0.")
