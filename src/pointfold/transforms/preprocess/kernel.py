"""The Numba kernel of `preprocess_clouds`: remove outliers, sample, canonicalize and scale.

Points are quantized to a 4096³ lattice over the object, and every later step is a function of the set of occupied
cells. Row order, position and unit therefore cannot change the result.
"""

import numpy as np

from pointfold.ops.geometry.kernel import compute_principal_axes, gather_transposed
from pointfold.runtime.jit import jit_helper, jit_kernel
from pointfold.transforms.preprocess.outlier_kernel import FINITE_SPHERE, Sphere, fit_inlier_sphere, is_inside
from pointfold.transforms.preprocess.pose_kernel import find_min_area_yaw, fit_unit_ball, transform_points
from pointfold.transforms.preprocess.sampling_kernel import LEVEL_COUNT, sample_evenly, sample_uniformly

ROUNDING_OFFSET = 0.4637  # Not 0.5, which would put points of a regular grid exactly on cell boundaries.
PAPER_PROTOCOL, ALIGNED, UPRIGHT, ANY = range(4)


@jit_kernel
def sample_and_normalize(
    first: int, last: int, points: np.ndarray, ptr: np.ndarray, features: np.ndarray, mode: int,
    out_ptr: np.ndarray, out: np.ndarray, row_indices: np.ndarray, point_counts: np.ndarray, transforms: np.ndarray,
    centers: np.ndarray, radii: np.ndarray, extents: np.ndarray, fingerprints: np.ndarray,
) -> None:  # fmt: skip
    """Preprocess the clouds from `first` to `last` of the (T, 3) float64 `points`, with (T, F) `features`.

    Each sample is written at the start of its range of `out_ptr` in `out` and `row_indices`. On entry, `transforms`
    holds the rotations that map each up axis to +z. `extents` receives the size of the inliers' bounding box, and the
    other outputs are those of `Batch` and `PreprocessingResult`.
    """
    for cloud in range(first, last):
        cloud_points = points[ptr[cloud] : ptr[cloud + 1]]
        cloud_features = features[ptr[cloud] : ptr[cloud + 1]]
        start = out_ptr[cloud]
        max_count = out_ptr[cloud + 1] - start
        paper_protocol = mode == PAPER_PROTOCOL
        sphere = FINITE_SPHERE if paper_protocol else fit_inlier_sphere(cloud_points)
        codes, origin, cell_size = _quantize_points(cloud_points, sphere, extents[cloud])
        if paper_protocol:
            selected_rows, keys = sample_uniformly(codes, cloud_features, max_count)
        else:
            selected_rows, keys = sample_evenly(codes, cloud_features, max_count)
        point_counts[cloud] = len(selected_rows)
        if len(selected_rows) == 0:
            continue

        sample = out[start : start + len(selected_rows)]
        fingerprint = 0
        for i in range(len(selected_rows)):
            row_indices[start + i] = ptr[cloud] + selected_rows[i]
            fingerprint = fingerprint * 1_000_003 + keys[i]
            for axis in range(3):
                sample[i, axis] = codes[selected_rows[i]] >> (LEVEL_COUNT * (2 - axis)) & (2**LEVEL_COUNT - 1)
        fingerprints[cloud] = fingerprint

        rotation = transforms[cloud]
        transform_points(sample, rotation)
        if mode > ALIGNED:
            _canonicalize_pose(sample, mode, rotation)
        (x, y, z), radius = fit_unit_ball(sample, paper_protocol)
        for axis in range(3):
            cell_offset = x * rotation[0, axis] + y * rotation[1, axis] + z * rotation[2, axis]
            centers[cloud, axis] = origin[axis] + cell_size * cell_offset
        radii[cloud] = radius * cell_size
        for row in range(3):
            for column in range(3):
                transforms[cloud, row, column] /= radii[cloud]


@jit_helper
def _canonicalize_pose(points: np.ndarray, mode: int, rotation: np.ndarray) -> None:
    """Rotate `points` into their canonical pose, and left-multiply `rotation` by the same matrix, both in place."""
    if mode == UPRIGHT:
        pose = find_min_area_yaw(points)
    else:
        pose = compute_principal_axes(gather_transposed(points, np.arange(len(points))), np.int64(0), len(points))
    transform_points(points, pose)
    for column in range(3):
        x, y, z = rotation[0, column], rotation[1, column], rotation[2, column]
        for row in range(3):
            rotation[row, column] = pose[row, 0] * x + pose[row, 1] * y + pose[row, 2] * z


@jit_helper
def _quantize_points(
    points: np.ndarray, sphere: Sphere, extent: np.ndarray
) -> tuple[np.ndarray, tuple[float, float, float], float]:
    """Return each row's cell code, or -1 outside `sphere`, and the lattice's origin and cell size. Fill `extent`."""
    x0 = y0 = z0 = np.inf
    x1 = y1 = z1 = -np.inf
    for row in range(len(points)):
        if is_inside(points, row, sphere):
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
            x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
    extent[0], extent[1], extent[2] = x1 - x0, y1 - y0, z1 - z0
    max_extent = max(x1 - x0, y1 - y0, z1 - z0)
    cell_size = (max_extent if max_extent > 1e-300 else 1.0) / (2**LEVEL_COUNT - 1)
    scale = 1 / cell_size
    codes = np.full(len(points), -1, np.int64)
    for row in range(len(points)):
        if is_inside(points, row, sphere):
            i = np.int64((points[row, 0] - x0) * scale + ROUNDING_OFFSET)
            j = np.int64((points[row, 1] - y0) * scale + ROUNDING_OFFSET)
            k = np.int64((points[row, 2] - z0) * scale + ROUNDING_OFFSET)
            codes[row] = (i << LEVEL_COUNT | j) << LEVEL_COUNT | k
    return codes, (x0, y0, z0), cell_size
