"""scikit-learn's base classes where it is installed, and plain stand-ins where it is not."""

from __future__ import annotations

from importlib.util import find_spec
from inspect import signature
from typing import TYPE_CHECKING, Any, Self

from .._data.metrics import NAMES_WITH_MEANS

__all__ = ["NotFittedError", "Parent"]

if not TYPE_CHECKING and find_spec("sklearn"):
    from sklearn.base import (
        BaseEstimator,
        ClassNamePrefixFeaturesOutMixin,
        ClusterMixin,
        TransformerMixin,
    )
    from sklearn.exceptions import NotFittedError

    class Parent(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
        def __sklearn_tags__(self) -> Any:
            tags = super().__sklearn_tags__()
            tags.input_tags.sparse = self.metric in NAMES_WITH_MEANS
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
            return tags

        @property
        def _n_features_out(self) -> int:
            return len(self.cluster_centers_)

else:

    class NotFittedError(ValueError, AttributeError):
        """The model has no centres yet."""

    class Parent:
        def get_params(self, deep: bool = True) -> dict[str, Any]:
            return {name: getattr(self, name) for name in signature(type(self)).parameters}

        def set_params(self, **params: Any) -> Self:
            if unknown := params.keys() - self.get_params().keys():
                raise ValueError(f"Invalid parameter {min(unknown)!r} for {type(self).__name__}.")
            vars(self).update(params)
            return self

        if TYPE_CHECKING:  # these come with scikit-learn

            def set_output(self, *, transform: str | None = None) -> Self: ...
            def get_feature_names_out(self, input_features: Any = None) -> Any: ...

        def __repr__(self) -> str:
            defaults = signature(type(self)).parameters
            changed = (
                f"{name}={value!r}"
                for name, value in self.get_params().items()
                if repr(value) != repr(defaults[name].default)
            )
            return f"{type(self).__name__}({', '.join(changed)})"
