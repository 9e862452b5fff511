"""The model file. docs/model-format.md describes it."""

from __future__ import annotations

import json
import math
import os
import zipfile
import zlib
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib import format as npy

from .._data.centers import read_centers
from .._data.files import replacing
from .._data.metrics import EUCLIDEAN
from .._data.rules import N_CLUSTERS, is_generator, plain
from .._data.types import Array
from .base import Model

FORMAT, VERSION = "kmeans-core model", 2
_SINCE_FORMAT_2 = ("size_min", "size_max", "balanced", "fixed")
_KINDS = ("KMeans", "MiniBatchKMeans", "BisectingKMeans", "ISODATA")
# What zipfile, NumPy, json and the model's own checks raise for bytes that are no model.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, TypeError,
    LookupError, AttributeError, SyntaxError, OverflowError,
)  # fmt: skip


def save(model: Model, path: str | os.PathLike[str]) -> None:
    arrays = {"centers": model._centers_and_options()[0]}
    if model.scaling_ is not None:
        arrays["mean"], arrays["scale"] = (np.asarray(a, np.float64) for a in model.scaling_)
    options = {name: getattr(model, name) for name in model._parameters}
    # Code and generators are not data, and the centres no longer depend on them.
    options = {name: value for name, value in options.items() if _is_data(value)}
    names = getattr(model, "feature_names_in_", None)
    checked = model._options()
    in_use = checked.constraints
    # Any other model is written in format 1, which every release opens.
    is_new = in_use or checked.algorithm == "hierarchical" or model._kind == "BisectingKMeans"
    for name in set(_SINCE_FORMAT_2) - set(in_use):
        options.pop(name, None)
    for name in ("init", "fixed"):
        if not isinstance(options.get(name, ""), str):
            arrays[name] = read_centers(options.pop(name), None, names, EUCLIDEAN, name)
    for name in ("size_min", "size_max"):
        if name in options:
            options[name] = np.asarray(options[name]).tolist()
    fitted = {
        name.strip("_"): getattr(model, name) for name in model._saved if hasattr(model, name)
    }
    for name in [name for name, value in fitted.items() if isinstance(value, np.ndarray)]:
        arrays[name] = fitted.pop(name)
    if "counts" in arrays and len(arrays["counts"]) != len(arrays["centers"]):
        del arrays["counts"]  # those of centres that the user has since replaced
    header = {
        "format": FORMAT,
        "version": 2 if is_new else 1,
        "class": model._kind,
        "options": options,
        "feature_names": None if names is None else list(names),
        "fitted": fitted,
        "arrays": list(arrays),
    }
    text = json.dumps(header, default=plain)
    _build(json.loads(text), arrays)  # Never write what `load` would refuse.
    members: dict[str, Any] = {"header": np.array(text.encode()), **arrays}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **members)


def _is_data(value: Any) -> bool:
    return not (callable(value) or is_generator(value))


def load(path: str | os.PathLike[str]) -> Model:
    """The model that `save` wrote, in this or any earlier release. No code in the file is run."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                assert archive.zip is not None
                _check_members(archive.zip)
                header = json.loads(archive["header"].item()) if "header" in archive else {}
                if header.get("format") != FORMAT:
                    raise ValueError("it has no kmeans-core header")
                if header["version"] <= VERSION:
                    return _build(header, {name: archive[name] for name in header["arrays"]})
        except _DAMAGE as error:
            raise ValueError(
                f"{os.fspath(path)} is not a kmeans-core model, or is cut short or damaged: {error}"
            ) from error
    raise ValueError(
        f"{os.fspath(path)} has model format {header['version']}, but this release reads formats "
        f"up to {VERSION}. Upgrade kmeans-core."
    )


def _check_members(archive: zipfile.ZipFile) -> None:
    # NumPy may stop short of a member's end, where its checksum is compared.
    if damaged := archive.testzip():
        raise ValueError(f"the checksum of {damaged} is wrong")
    # And it allocates what an array's header declares before it reads the values.
    for member in archive.infolist():
        if member.filename.endswith(".npy"):
            with archive.open(member) as file:
                is_first = npy.read_magic(file) == (1, 0)
                read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                shape, _, dtype = read(file)
                size = -file.tell() + file.seek(0, os.SEEK_END)
            if not dtype.hasobject and math.prod(shape) * dtype.itemsize != size:
                raise ValueError(f"{member.filename} declares the shape {shape}, in {size} bytes")


def _build(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    if header["class"] not in _KINDS:
        raise ValueError(f"its class is {header['class']!r}")
    kind: type[Model] = getattr(import_module(__package__), header["class"])
    options = dict(header["options"])
    # This is not always the number of centres.
    n_clusters = N_CLUSTERS.check("n_clusters", options.pop("n_clusters"))
    options |= {name: arrays[name] for name in ("init", "fixed") if name in arrays}
    model = kind.from_centers(arrays["centers"], **options)
    model.n_clusters = n_clusters
    d = model.n_features_in_
    if (names := header["feature_names"]) is not None:
        if len(names) != d or not all(isinstance(name, str) for name in names):
            raise ValueError(f"The feature names must be {d} strings, one for each column.")
        model.feature_names_in_ = np.array(names, dtype=object)
    if "mean" in arrays or "scale" in arrays:
        mean, scale = model.scaling_ = arrays["mean"], arrays["scale"]
        if not (mean.shape == scale.shape == (d,) and np.isfinite([mean, scale]).all()):
            raise ValueError(f"scaling_ must be two arrays of {d} finite numbers.")
        if not scale.all():
            raise ValueError("scaling_ has a scale of zero.")
    fitted = {**header["fitted"], **arrays}
    for attribute, rule in kind._saved.items():
        if (name := attribute.strip("_")) in fitted:
            setattr(model, attribute, rule.check(name, fitted[name]))
    if "counts" in fitted and len(fitted["counts"]) not in (len(arrays["centers"]), n_clusters):
        raise ValueError(f"it has {len(fitted['counts'])} counts for {n_clusters} clusters")
    return model
