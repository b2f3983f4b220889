"""From logits to predictions. `predict` and `evaluate` call these on arrays, and the ONNX graph on tensors.

They do not branch on the data. S is a category's part count, and Q is a count of query points.
"""

import math

import numpy as np

from pointfold.core.arrays import Array, convert_to_float32, get_array_module
from pointfold.core.settings import UP_AXES
from pointfold.networks.engine import MASKED_LOGIT

_USUAL_UP_AXES = "+z", "+y"


def select_up_axis(logits: Array, misoriented_logits: Array, log_prior: float) -> Array:
    """Return the (...) index in `UP_AXES` of the axis under which a cloud is most probably an upright class.

    Args:
        logits: (..., 6, classes) logits of the cloud with each axis up.
        misoriented_logits: (..., 6, classes or 0) the network's logits of each class with a wrong up axis.
        log_prior: The log odds in favor of +z and +y, which most files have.
    """
    xp = get_array_module(logits)
    probabilities = compute_probabilities(xp.concatenate([logits, misoriented_logits], axis=-1), None)
    prior = xp.asarray([math.exp(log_prior * (axis in _USUAL_UP_AXES)) for axis in UP_AXES], dtype=xp.float32)
    return (prior * xp.amax(probabilities[..., : logits.shape[-1]], axis=-1)).argmax(-1)


def compute_probabilities(logits: Array, temperature: float | None, axis: int = -1) -> Array:
    """Return the softmax over `axis` of `logits` / `temperature`. An uncalibrated model's temperature is None."""
    xp = get_array_module(logits)
    weights = xp.exp((logits - xp.amax(logits, axis=axis, keepdims=True)) / (temperature or 1))
    return weights / weights.sum(axis=axis, keepdims=True)


def compute_part_fractions(logits: Array) -> Array:
    """Return the (S,) fraction of the points at which each part has the largest of the (S, Q) `logits`."""
    return convert_to_float32(logits == get_array_module(logits).amax(logits, axis=0)).mean(1)


def compute_small_part_mask(sample_logits: Array, min_fractions: Array) -> Array:
    """Return an additive (S, 1) mask for part logits, given the (S, Q) `sample_logits` of a cloud's sample.

    The mask is `MASKED_LOGIT` for each part whose fraction of the Q points is below its entry in the (S,)
    `min_fractions`, and 0 otherwise. The largest part is never masked.
    """
    fractions = compute_part_fractions(sample_logits)
    is_small = (fractions < min_fractions) & (fractions < get_array_module(fractions).amax(fractions, axis=0))
    return MASKED_LOGIT * convert_to_float32(is_small)[:, None]


def compute_part_probabilities(
    logits: Array, small_part_mask: Array | None, temperature: float | None, is_valid: Array
) -> Array:
    """Return (S, Q) probabilities from (S, Q) `logits`. They are all 0 where the (Q,) bool `is_valid` is false.

    `small_part_mask` is the result of `compute_small_part_mask`, or None to mask no part.
    """
    if small_part_mask is not None:
        logits = logits + small_part_mask
    return compute_probabilities(logits, temperature, 0) * is_valid


def select_labels(probabilities: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's (Q,) most probable label of the (S,) `labels`, and its (Q,) confidence.

    A point whose (S, Q) `probabilities` are all 0 has the label -1.
    """
    confidence = probabilities.max(0)
    return np.where(confidence > 0, labels[probabilities.argmax(0)], -1), confidence
