"""Finding the shapes whose size suggests another length unit."""

import numpy as np

_MIN_RATIO = 2.3  # The closest common units, the inch and the centimeter, differ by 2.54.
_MIN_DEVIATION_COUNT = 5.0  # In robust standard deviations of the log size within the class.
_MIN_RATIO_ACROSS_CLASSES = 30.0
_MIN_CLASS_SIZE = 5
_LOWER_QUARTILE_DEVIATION = 0.3186  # Of the absolute value of a standard normal variable.


def find_size_outliers(radii: np.ndarray, classes: np.ndarray) -> dict[int, float]:
    """Return the expected radius of each shape whose radius is far from it, by index.

    Args:
        radii: (M,) sizes. A size of 0 is ignored.
        classes: (M,) class indices. A shape is compared with its class, and then with the whole dataset.
    """
    outliers: dict[int, float] = {}
    has_size = radii > 0
    subsets = [(has_size & (classes == label), _MIN_RATIO, _MIN_CLASS_SIZE) for label in np.unique(classes)]
    for mask, min_ratio, min_count in [*subsets, (has_size, _MIN_RATIO_ACROSS_CLASSES, 2)]:
        indices = np.flatnonzero(mask)
        if len(indices) < min_count:
            continue
        log_radii = np.log(radii[indices])
        # A median that is a member, and a lower quartile, both stay within one unit when half of the files use another.
        median = np.quantile(log_radii, 0.5, method="lower")
        deviations = np.abs(log_radii - median)
        spread = np.quantile(np.sort(deviations)[1:], 0.25, method="lower") / _LOWER_QUARTILE_DEVIATION
        is_outlier = deviations > max(np.log(min_ratio), _MIN_DEVIATION_COUNT * spread)
        for index in indices[is_outlier].tolist():
            outliers.setdefault(index, float(np.exp(median)))
    return outliers
