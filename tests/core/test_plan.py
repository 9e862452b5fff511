"""The plan is a pure function, so any machine can check any instruction set's."""

import numpy as np
import pytest

import kmeans_core
from kmeans_core._core.backend import kernels
from kmeans_core._core.plan import PRECISIONS, InstructionSet, Job, make_plan

WITH_BYTES, WITHOUT_BYTES = InstructionSet(byte_dot=True), InstructionSet(byte_dot=False)


@pytest.mark.parametrize(
    ("job", "build", "wanted"),
    [
        (Job(10**6, 2, 50), WITH_BYTES, ("float32", "boxes", 0)),
        (Job(10**6, 2, 50, one_pass=True), WITH_BYTES, ("float32", "flat", 0)),
        (Job(10**6, 2, 50, p=1), WITH_BYTES, ("float32", "bounds", 1)),
        (Job(10**5, 128, 1024), WITH_BYTES, ("int8", "bounds", 32)),
        (Job(10**5, 128, 1024), WITHOUT_BYTES, ("int16", "bounds", 32)),
        (Job(10**5, 64, 10), WITH_BYTES, ("int16", "bounds", 1)),
        (Job(10**5, 784, 10), WITH_BYTES, ("int16", "bounds", 10)),
        (Job(10**5, 784, 10, one_pass=True), WITH_BYTES, ("int8", "flat", 0)),
        (Job(1, 64, 100, one_pass=True), WITH_BYTES, ("none", "direct", 0)),
        (Job(10**4, 10**5, 500, stored_per_row=40), WITH_BYTES, ("sparse", "bounds", 1)),
    ],
)
def test_typical_jobs(job, build, wanted):
    assert make_plan(job, 4 * job.d + 64, build)[:3] == wanted


@pytest.mark.parametrize("allowance", [40, 64, 100, 600, 3000])
def test_codes_and_bounds_keep_to_the_allowance(allowance):
    plan = make_plan(Job(10**6, 128, 4096), allowance, WITH_BYTES)
    assert plan.groups >= 1
    assert plan.code_bytes + 4 * (1 + plan.groups) <= allowance
    assert (plan.code_bytes >= kernels.code_bytes(128, PRECISIONS["int16"])) == (allowance >= 600)


def test_a_user_can_print_it():
    plan = kmeans_core.info(np.zeros((5000, 2)), 30)["plan"]
    assert "search='boxes'" in repr(plan)
    assert kmeans_core.info(np.zeros((5000, 2)), 30, metric="manhattan")["plan"].search == "bounds"
