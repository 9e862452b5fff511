import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=3000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data that may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("no shared data beside the checkout")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def output(capsys, tmp_path, monkeypatch):
    """What a command line prints when it succeeds in an empty folder; parsed, if it is JSON."""
    run = pytest.importorskip("kmeans_core.cli.commands", exc_type=ImportError).run
    monkeypatch.chdir(tmp_path)

    def output(line):
        status, captured = run(shlex.split(line)), capsys.readouterr()
        assert status == 0, captured.err
        return json.loads(captured.out) if "--json" in line else captured.out

    return output
