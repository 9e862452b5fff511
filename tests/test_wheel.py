"""What an installed package holds, and what a release wheel must hold besides.

A release is tested with CIBUILDWHEEL=1, which cibuildwheel sets.
"""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

import kmeans_core

IS_RELEASE = os.environ.get("CIBUILDWHEEL") == "1"
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
BUILDS = ["baseline", "avx2", "avx512"] if IS_X86 else ["baseline", "dotprod"]
BUILDS = ["baseline"] if sys.platform == "darwin" and not IS_X86 else BUILDS
PACKAGE = Path(kmeans_core.__file__).parent

release = pytest.mark.skipif(not IS_RELEASE, reason="not a release wheel")


def python(code, folder=PACKAGE.parent):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


@pytest.fixture
def files():
    """The paths that the wheel put in site-packages."""
    if not IS_RELEASE and not PACKAGE.is_relative_to(sysconfig.get_path("platlib")):
        pytest.skip("not installed from a wheel")
    return [path for path in metadata.files("kmeans-core") if path.hash]


def test_it_holds_source_and_one_module_for_each_instruction_set(files):
    names = {"/".join(path.parts[1:]) for path in files if path.parts[0] == "kmeans_core"}
    names -= {".dylibs/libomp.dylib"}  # where macOS wheels carry it
    modules = {"_machine", *(f"_kernels_{build}" for build in BUILDS)}
    if IS_X86 and (IS_RELEASE or any("avxvnni" in name for name in names)):
        modules.add("_kernels_avxvnni")  # which an old compiler leaves out
    assert {name for name in names if not name.endswith((".py", ".pyi"))} == {
        "py.typed",
        "include/kmeans_codebook.h",
        "include/kmeans_codebook.pxd",
        *(module + EXTENSION_SUFFIXES[0] for module in modules),
    }
    assert kmeans_core.__version__ == metadata.version("kmeans-core")


@release
def test_it_runs_on_the_openmp_runtime_that_it_carries(files):
    assert kmeans_core.info()["openmp"]
    (carried,) = (path for path in files if path.name.startswith(kmeans_core.info()["openmp"]))
    loaded = python(
        "import kmeans_core, threadpoolctl\n"
        "for pool in threadpoolctl.threadpool_info():\n"
        "    if pool['user_api'] == 'openmp': print(pool['filepath'])"
    )
    assert Path(carried.locate()).samefile(loaded.stdout.strip())


# For each runtime: its SPDX expression, and words from each text that must travel with it.
RUNTIME_LICENSES = {
    "libgomp": (
        "GPL-3.0-or-later WITH GCC-exception-3.1",
        ["GNU GENERAL PUBLIC LICENSE", "GCC RUNTIME LIBRARY EXCEPTION", "The source is at"],
    ),
    "libomp": (
        "Apache-2.0 WITH LLVM-exception",
        ["Apache License", "LLVM Exceptions", "Intel Corporation"],
    ),
}


@release
def test_it_holds_the_licence_of_all_that_it_carries(files):
    runtime = kmeans_core.info()["openmp"]
    carried = [path.name for path in files if path.parent.name.endswith((".libs", ".dylibs"))]
    assert [name for name in carried if not name.startswith((runtime, "."))] == []
    expression, phrases = RUNTIME_LICENSES[runtime]
    package = metadata.distribution("kmeans-core")
    assert package.metadata["License-Expression"] == f"MIT AND {expression}"
    names = package.metadata.get_all("License-File")
    texts = "".join(package.read_text(f"licenses/{name}") for name in names)
    assert [phrase for phrase in ["MIT License", *phrases] if phrase not in texts] == []


def test_it_finds_the_instruction_sets_that_numpy_finds():
    has = pytest.importorskip("numpy._core._multiarray_umath").__cpu_features__
    expected = ["baseline"]
    if all(has.get(name) for name in ("AVX2", "FMA3", "F16C")):
        expected.append("avx2")
        # macOS turns the AVX-512 registers on only after their first use.
        if has["AVX512_SKX"] and has["AVX512VNNI"] and sys.platform != "darwin":
            expected.append("avx512")
    expected += ["dotprod"] * (has.get("ASIMDDP", False) and "dotprod" in BUILDS)
    found = kmeans_core.info()["available_instruction_sets"]
    assert [name for name in found if name != "avxvnni"] == expected  # which NumPy does not know


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="Python has a GIL")
def test_it_leaves_free_threading_on():
    assert python("import kmeans_core, sys; print(sys._is_gil_enabled())").stdout == "False\n"


def test_a_checkout_that_hides_the_package_says_so(tmp_path):
    shutil.copytree(
        PACKAGE, tmp_path / "kmeans_core", ignore=shutil.ignore_patterns("*.so", "*.pyd")
    )
    assert "hides the installed package" in python("import kmeans_core", tmp_path).stderr
