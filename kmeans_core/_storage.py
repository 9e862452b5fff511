"""The model file. docs/model-format.md describes it."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from importlib import import_module
from typing import Any

import numpy as np

from ._files import replacing
from ._input import read_array
from ._model import Model
from ._options import plain
from ._types import Array

FORMAT, VERSION = "kmeans-core model", 1
_KINDS = ("KMeans", "MiniBatchKMeans", "ISODATA")
# What zipfile, NumPy, json and the model's own checks raise for bytes that are no model.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, TypeError,
    LookupError, AttributeError, SyntaxError,
)  # fmt: skip


def save(model: Model, path: str | os.PathLike[str]) -> None:
    arrays = {"centers": model._measure()[0]}
    if model.scaling_ is not None:
        arrays["mean"], arrays["scale"] = (np.asarray(a, np.float64) for a in model.scaling_)
    options = {name: getattr(model, name) for name in model._parameters}
    # Code and generators are not data, and the centres no longer depend on them.
    options = {name: value for name, value in options.items() if _is_data(value)}
    if not isinstance(options.get("init", ""), str):
        arrays["init"] = read_array(options.pop("init"), "init")
    fitted = {
        name.strip("_"): getattr(model, name) for name in model._saved if hasattr(model, name)
    }
    for name in [name for name, value in fitted.items() if isinstance(value, np.ndarray)]:
        arrays[name] = fitted.pop(name)
    names = getattr(model, "feature_names_in_", None)
    header = {
        "format": FORMAT,
        "version": VERSION,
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
    return not (callable(value) or value is np.random or isinstance(value, np.random.RandomState))


def load(path: str | os.PathLike[str]) -> Model:
    """The model that `save` wrote, in this or any earlier release. No code in the file is run."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                # NumPy may stop short of a member's end, where its checksum is compared.
                if archive.zip is not None and (member := archive.zip.testzip()):
                    raise ValueError(f"the checksum of {member} is wrong")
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


def _build(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    if header["class"] not in _KINDS:
        raise ValueError(f"its class is {header['class']!r}")
    kind: type[Model] = getattr(import_module(__package__), header["class"])
    options = dict(header["options"])
    n_clusters = options.pop("n_clusters")  # not always the number of centres
    if "init" in arrays:
        options["init"] = arrays["init"]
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
    for name in kind._saved:
        if name.strip("_") in fitted:
            setattr(model, name, fitted[name.strip("_")])
    return model
