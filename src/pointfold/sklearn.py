"""scikit-learn estimators and transformers. X is a list of clouds or paths, or a (B, N, 3) array."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import pointfold as pf
from pointfold.core.settings import Settings
from pointfold.core.validation import split_tokens
from pointfold.datasets.dataset import to_cloud
from pointfold.datasets.encoding import extract_paper_points

__all__ = ["CloudClassifier", "CloudSegmenter", "EllipsoidMaps", "Embedding", "FisherVectors"]


class _CloudEstimator(BaseEstimator):
    """Holds the settings of an estimator. scikit-learn reads their names from the signature of `__init__`."""

    columns: Any
    ignore_label: Any

    def __init__(
        self,
        model: str | None = None,
        *,
        epochs: int | None = None,
        minutes: float | None = None,
        points: int | None = None,
        up: Any = None,
        orientation: str | None = None,
        validation: float | None = None,
        seed: int = 0,
        features: Any = (),
        use_size: bool = False,
        init: str | None = None,
        columns: Any = None,
        ignore_label: Any = None,
        corrupt: Any = None,
        simulate_scans: bool = False,
        recipe: str | None = None,
        grid: int | None = None,
        sigma: float | None = None,
        variant: str | None = None,
        mixture: str | None = None,
        category_input: bool | None = None,
        partitions: Any = None,
        resolution: int | None = None,
        spherical: bool | None = None,
        channels: int | None = None,
        inputs: str | None = None,
        frame: str | None = None,
        device: str | None = None,
    ) -> None:
        arguments = dict(locals())
        del arguments["self"]
        for name, value in arguments.items():
            setattr(self, name, value)


class CloudClassifier(ClassifierMixin, _CloudEstimator):
    """A `Classifier` for scikit-learn. Its parameters are `device` and the fields of `Settings`."""

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the B clouds `X` and their classes `y`, and return this estimator."""
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        ignored_labels = split_tokens(str(Settings(ignore_label=self.ignore_label).ignore_label or ""))
        ignored_indices = np.flatnonzero(np.isin(self.classes_.astype(str), ignored_labels))
        settings = self.get_params() | {"ignore_label": ignored_indices.tolist() or None}
        self.model_ = pf.Classifier(verbose=False, **settings).fit(list(X), class_indices)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the (B, C) probabilities of the clouds `X`, in the order of `classes_`."""
        check_is_fitted(self)
        class_indices = range(len(self.classes_))
        predictions = self.model_.predict_many(list(X), columns=self.columns)
        return np.array([[item.probabilities.get(index, 0.0) for index in class_indices] for item in predictions])

    def predict(self, X: Any) -> np.ndarray:
        """Return the (B,) most probable classes of the clouds `X`."""
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]


class CloudSegmenter(_CloudEstimator):
    """A `Segmenter` for scikit-learn. Its parameters are `device` and the fields of `Settings`."""

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the clouds `X` and the list `y` of their (N,) part labels, and return this estimator."""
        self.has_text_labels_ = np.asarray(y[0]).dtype.kind in "OUS"
        self.model_ = pf.Segmenter(verbose=False, **self.get_params()).fit(list(X), list(y))
        return self

    def predict(self, X: Any) -> list[np.ndarray]:
        """Return the (N,) labels of each cloud of `X`: names if `fit` was given names, and otherwise ids."""
        check_is_fitted(self)
        results = self.model_.predict_many(list(X), columns=self.columns)
        if not self.has_text_labels_:
            return [parts.labels for parts in results]
        return [np.array([parts.names.get(label, "") for label in parts.labels.tolist()]) for parts in results]

    def score(self, X: Any, y: Any) -> float:
        """Return the instance mIoU on the clouds `X` with the part labels `y`."""
        check_is_fitted(self)
        return self.model_.evaluate(list(X), list(y)).instance_miou


class _StatelessTransformer(TransformerMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Return this transformer, which has nothing to learn."""
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True


class FisherVectors(_StatelessTransformer):
    """The 3DmFV representation of each normalized cloud. See `fisher_vectors` for `grid` and `sigma`."""

    def __init__(self, grid: int = 5, sigma: float | None = None) -> None:
        self.grid = grid
        self.sigma = sigma

    def transform(self, X: Any) -> np.ndarray:
        """Return a (B, 20 × grid³) array for the B clouds `X`."""
        return pf.fisher_vectors(_load_normalized_clouds(X), self.grid, self.sigma).reshape(len(X), -1)


class EllipsoidMaps(_StatelessTransformer):
    """The ellipsoid representation of each normalized cloud. See `ellipsoid_maps` for the parameters."""

    def __init__(self, partitions: int = 0, resolution: int = 16, frame: str = "cloud") -> None:
        self.partitions = partitions
        self.resolution = resolution
        self.frame = frame

    def transform(self, X: Any) -> np.ndarray:
        """Return a row for each cloud of `X`: its flattened maps, followed by its ellipsoid vectors."""
        encoding = pf.ellipsoid_maps(_load_normalized_clouds(X), self.partitions, self.resolution, frame=self.frame)
        return np.hstack([encoding.maps.reshape(len(X), -1), encoding.ellipsoids.reshape(len(X), -1)])


class Embedding(_StatelessTransformer):
    """A trained model's embedding of each cloud. `model` is a path or a bundled name, and `up` the clouds' up axis."""

    def __init__(self, model: str | os.PathLike[str] = "modelnet40", up: Any = None) -> None:
        self.model = model
        self.up = up

    def transform(self, X: Any) -> np.ndarray:
        """Return the (B, D) unit vectors of the B clouds `X`."""
        return pf.load(self.model).embed(list(X), up=self.up)


def _load_normalized_clouds(X: Any) -> list[np.ndarray]:
    clouds = (pf.read(item) if isinstance(item, str | os.PathLike) else to_cloud(item) for item in X)
    return pf.normalize([extract_paper_points(cloud)[0] for cloud in clouds])
