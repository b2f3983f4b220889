"""The probability that each label is wrong, from out-of-fold predictions.

The classifier is kernel ridge regression on a fixed number of landmarks, so its cost is linear in the dataset's size.
The predictions that leave out each group in turn have a closed form, and need no refitting.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.metrics import euclidean_distances

MIN_CLASS_SIZE = 5  # In independent groups. A smaller class cannot be predicted from its other members.
_LANDMARK_COUNT = 1500
_RIDGE = 0.25
_MAX_DEVIATION = 4.0  # Standardized features are clipped here.
_MIN_ERROR_RATE = 0.01  # A few errors do not raise the estimate above 0, since a higher temperature explains them too.
_MAX_ERROR_RATE = 0.3
_PRIOR_CORRECT_COUNT = 20  # The prior of the error rate is worth this many correct labels.


class LabelScores(NamedTuple):
    """The result for M labeled shapes."""

    error_probabilities: np.ndarray  # (M,) the posterior probability that each label is wrong.
    suggestions: np.ndarray  # (M,) the most probable other class.
    accuracy: float  # The fraction of the labels that equal the out-of-fold prediction.


def score_labels(feature_sets: Sequence[np.ndarray], labels: np.ndarray, groups: np.ndarray) -> LabelScores:
    """Return how probable it is that each label is wrong.

    Args:
        feature_sets: Alternative (M, F) features. The set that predicts the labels best is used.
        labels: (M,) class indices from 0, of at least two classes.
        groups: (M,) group indices from 0. No member of a group contributes to the prediction of another.
    """
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    targets = np.eye(labels.max() + 1)[labels]
    results = []
    for features in feature_sets:
        scores = _predict_out_of_fold(_compute_kernel_basis(features), targets, members)
        suggestions = np.where(targets, -np.inf, scores).argmax(1)
        accuracy = float(np.mean(scores.argmax(1) == labels))
        results.append(LabelScores(_estimate_error_probabilities(scores, labels), suggestions, accuracy))
    return max(results, key=lambda result: result.accuracy)


def _compute_kernel_basis(features: np.ndarray) -> np.ndarray:
    """Return the (M, L) matrix B for which `B @ B.T` is the hat matrix of ridge regression on L landmarks."""
    features = np.clip((features - features.mean(0)) / (features.std(0) + 1e-4), -_MAX_DEVIATION, _MAX_DEVIATION)
    features = features.astype(np.float64)
    landmark_indices = np.random.default_rng(0).permutation(len(features))[:_LANDMARK_COUNT]
    kernel = euclidean_distances(features, features[landmark_indices])
    kernel *= -1 / (kernel.mean() + 1e-12)
    np.exp(kernel, out=kernel)
    system = kernel.T @ kernel + _RIDGE * kernel[landmark_indices] + 1e-6 * np.eye(len(landmark_indices))
    return np.asarray(solve_triangular(np.linalg.cholesky(system), kernel.T, lower=True, overwrite_b=True).T)


def _predict_out_of_fold(basis: np.ndarray, targets: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """Return the (M, C) predictions of `targets` by models that each leave out one index array of `members`."""
    residuals = targets - basis @ (basis.T @ targets)
    for indices in members:
        rows = basis[indices]
        if len(indices) <= basis.shape[1]:
            residuals[indices] = np.linalg.solve(np.eye(len(indices)) - rows @ rows.T, residuals[indices])
        else:  # The same, by the Woodbury identity.
            system = np.eye(basis.shape[1]) - rows.T @ rows
            residuals[indices] += rows @ np.linalg.solve(system, rows.T @ residuals[indices])
    return np.asarray(targets - residuals)


def _estimate_error_probabilities(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Fit a softmax temperature and a rate of uniformly random label errors. Return each label's posterior."""
    other_class_count = scores.shape[1] - 1

    def compute_likelihoods(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_gain, error_rate = parameters
        probabilities = softmax(scores * np.exp(log_gain), axis=1)[np.arange(len(labels)), labels]
        return (1 - error_rate) * probabilities, error_rate * (1 - probabilities) / other_class_count

    def compute_loss(parameters: np.ndarray) -> float:
        log_likelihood = np.log(np.add(*compute_likelihoods(parameters))).sum()
        return float(-(log_likelihood + _PRIOR_CORRECT_COUNT * np.log(1 - parameters[1])) / len(labels))

    fit = minimize(compute_loss, [2.0, 0.05], bounds=[(-2.0, 3.0), (_MIN_ERROR_RATE, _MAX_ERROR_RATE)])
    if_correct, if_wrong = compute_likelihoods(fit.x)
    # A classifier that has learned nothing fits any error rate, so a label must also be far less likely than chance.
    is_contradicted = if_correct < 0.5 * (1 - fit.x[1]) / scores.shape[1]
    return np.asarray(is_contradicted * if_wrong / (if_correct + if_wrong))
