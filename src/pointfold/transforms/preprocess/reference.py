"""The reference implementation of the preprocessing kernel, for one cloud.

It branches on the data only through `_compute_mask_if` and needs no stable sort, so it exports to ONNX with a
dynamic point count.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pointfold.core.batch import Batch
from pointfold.ops.geometry.kernel import hash_cell
from pointfold.ops.geometry.reference import compute_principal_axes
from pointfold.ops.neighbors.reference import compute_squared_distances
from pointfold.transforms.features import has_normals
from pointfold.transforms.preprocess.config import PreprocessingConfig, get_up_rotation
from pointfold.transforms.preprocess.frames import transform_normals
from pointfold.transforms.preprocess.kernel import ROUNDING_OFFSET
from pointfold.transforms.preprocess.outlier_kernel import (
    CORE_RADIUS_FACTOR,
    MAX_NODE_COUNT,
    MAX_TRIMMED_FRACTION,
    NEIGHBOR_RADIUS,
    NODE_RESOLUTION,
    TRIM_ITERATION_COUNT,
)
from pointfold.transforms.preprocess.pose_kernel import YAW_COSINES, YAW_SINES
from pointfold.transforms.preprocess.sampling_kernel import LEVEL_COUNT

# The shifts and masks that put two zeros before each of a cell coordinate's twelve bits, as in a Morton code.
_BIT_SPREADING_STEPS = (16, 0xF0000FF), (8, 0xF00F00F), (4, 0xC30C30C3), (2, 0x249249249)


def preprocess_reference(
    points: Tensor, features: Tensor, config: PreprocessingConfig, up_axes: Sequence[str]
) -> Batch:
    """Return a batch with the cloud of (N, 3) `points` and (N, F) `features` once for each of `up_axes`."""
    row_indices = _assume_nonempty(points.isfinite().all(1).nonzero()[:, 0])
    if not config.paper_protocol:
        row_indices = _assume_nonempty(row_indices[_find_inliers(points[row_indices].double())])
    points = points[row_indices].double()
    origin = points.amin(0)
    max_extent = (points.amax(0) - origin).amax(0)
    cell_size = torch.where(max_extent > 0, max_extent, 1) / (2**LEVEL_COUNT - 1)
    cells = ((points - origin) / cell_size + ROUNDING_OFFSET).long()
    selected = _sample_cells(cells, config.points, evenly=not config.paper_protocol)
    sample = cells[selected].double()

    rotations = points.new_tensor([get_up_rotation(axis).tolist() for axis in up_axes])
    if config.orientation == "upright" and not config.paper_protocol:
        rotations = _find_min_area_yaws((sample @ rotations.mT).float()) @ rotations
    elif config.orientation == "any" and not config.paper_protocol:
        rotations = compute_principal_axes(sample @ rotations.mT, torch.ones_like(sample[None, :, 0])) @ rotations
    rotated = (sample @ rotations.mT).float().double()
    centers = rotated.mean(1, True) if config.paper_protocol else (rotated.amin(1, True) + rotated.amax(1, True)) / 2
    radii = (rotated - centers).square().sum(2, True).amax(1, True).sqrt()
    radii = torch.where(radii > 0, radii, 1)
    transforms = rotations / (radii * cell_size)

    features = features[row_indices[selected]].expand(len(up_axes), -1, -1)
    if has_normals(config.features):
        features = transform_normals(features, transforms, torch.arange(len(up_axes))[:, None])
    return Batch(
        points=((rotated - centers) / radii).float().flatten(0, 1),
        ptr=torch.arange(len(up_axes) + 1) * torch.ones_like(selected).sum(),
        features=features.flatten(0, 1),
        radii=radii.flatten() * cell_size,
        centers=origin + cell_size * (centers @ rotations)[:, 0],
        transforms=transforms,
    )


def _assume_nonempty(indices: Tensor) -> Tensor:
    """Return `indices`, whose length depends on the data. `torch.export` documents this as the way to bound it."""
    torch._check(indices.shape[0] > 0)
    return indices


def _find_inliers(points: Tensor) -> Tensor:
    """Return the (N,) mask of the `points` inside the sphere of `fit_inlier_sphere`."""
    xyz = torch.stack(points.unbind(1))  # ONNX Runtime is slow with an inner dimension of 3, and undoes a transpose.
    distances = _compute_norms(xyz - xyz.mean(1, True))
    return _compute_mask_if(distances.amax(0) > CORE_RADIUS_FACTOR * distances.mean(), _trim_outliers, xyz)


def _compute_mask_if(condition: Tensor, compute_mask: Callable[[Tensor], Tensor], xyz: Tensor) -> Tensor:
    """Return the (N,) `compute_mask` of the (3, N) `xyz`, or all true without running it, unless `condition` holds."""
    branches = lambda xyz: (compute_mask(xyz),), lambda xyz: (torch.ones_like(xyz[0], dtype=torch.bool),)
    # This is the operator of `torch.cond`, which in PyTorch 2.11 rejects an N that depends on the data.
    return torch.ops.higher_order.cond(condition, *branches, (xyz,))[0]


def _trim_outliers(xyz: Tensor) -> Tensor:
    core_weights = torch.ones_like(xyz[0])
    point_count = core_weights.sum()
    center = xyz.mean(1, True)
    radius = xyz.new_ones(())
    is_trimming = point_count >= 10
    for _ in range(TRIM_ITERATION_COUNT):
        core_count = core_weights.sum()
        mean = (core_weights * xyz).sum(1, True) / core_count
        distances = _compute_norms(xyz - mean)
        core_distances = core_weights * distances
        threshold = CORE_RADIUS_FACTOR * core_distances.sum() / core_count
        next_weights = (distances <= threshold).double()
        has_distant_points = core_distances.amax(0) > threshold
        trims_few_points = (1 - next_weights).sum() <= MAX_TRIMMED_FRACTION * point_count
        is_trimming = is_trimming & has_distant_points & trims_few_points
        core_weights = torch.where(is_trimming, next_weights, core_weights)
        center = torch.where(is_trimming, mean, center)
        radius = torch.where(is_trimming, threshold, radius)
    offsets = (xyz - center) / radius
    inlier_radius = _compute_inlier_radius(offsets.T[core_weights == 0])
    return (core_weights > 0) | (_compute_norms(offsets) <= inlier_radius)


def _compute_norms(xyz: Tensor) -> Tensor:
    x, y, z = xyz * xyz
    return (x + y + z).sqrt()


def _compute_inlier_radius(trimmed_offsets: Tensor) -> Tensor:
    """Return the radius of the (K, 3) `trimmed_offsets` that are connected to the core, or 0, in core radii."""
    padded_offsets = torch.cat([trimmed_offsets, trimmed_offsets.new_zeros(1, 3)])  # K may be 0.
    cells = (padded_offsets * NODE_RESOLUTION).floor()
    order, is_first = _sort_keys(hash_cell(_encode_cells(cells.clamp(-1e15, 1e15).long() % 4096)))
    nodes = (cells[order[is_first & (cells[order] != 0).any(1)]] + 0.5) / NODE_RESOLUTION
    nodes = torch.cat([nodes[torch.arange(nodes.shape[0]) < MAX_NODE_COUNT], nodes.new_zeros(1, 3)])
    distances = nodes.square().sum(1).sqrt()
    pair_distances = compute_squared_distances(nodes, nodes).sqrt()
    is_node = distances > 0
    neighbor_counts = (pair_distances <= NEIGHBOR_RADIUS * distances[:, None]).sum(1) - 1
    has_neighbors = is_node & (neighbor_counts >= (is_node.sum() // 40).clamp(min=2))
    is_inward = distances <= (1 - NEIGHBOR_RADIUS) * distances[:, None]
    inward_counts = (has_neighbors & is_inward & (pair_distances <= 0.7 * distances[:, None])).sum(1)
    is_connected = has_neighbors & ((distances <= 2) | (inward_counts >= 3))
    return torch.where(is_connected, distances * (1 + NEIGHBOR_RADIUS), 0).amax(0)


def _encode_cells(cells: Tensor) -> Tensor:
    return (cells[:, 0] * 2**LEVEL_COUNT + cells[:, 1]) * 2**LEVEL_COUNT + cells[:, 2]


def _sort_keys(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return the order that sorts `keys`, and the mask of its entries that start a run of equal keys."""
    keys, order = keys.sort()
    return order, keys != torch.cat([keys.new_full((1,), -1), keys])[:-1]


def _sample_cells(cells: Tensor, max_count: int, evenly: bool) -> Tensor:
    """Return the indices among the (N, 3) `cells` that `sample_evenly` or else `sample_uniformly` selects."""
    order, is_first = _sort_keys(hash_cell(_encode_cells(cells)))
    row_indices = _assume_nonempty(order[is_first])
    is_selected = torch.arange(row_indices.shape[0]) < max_count
    if evenly:

        def select_coarsest(xyz: Tensor) -> Tensor:
            ranks = torch.arange(xyz.shape[1])
            return torch.zeros_like(ranks).scatter(0, _order_coarse_to_fine(xyz), ranks) < max_count

        is_selected = _compute_mask_if(~is_selected[-1], select_coarsest, torch.stack(cells[row_indices].unbind(1)))
    return _assume_nonempty(row_indices[is_selected])


def _order_coarse_to_fine(cells: Tensor) -> Tensor:
    """Return the indices of the (3, N) distinct `cells`, by the coarsest octree node of which each is the first."""
    for shift, mask in _BIT_SPREADING_STEPS:
        cells = (cells | cells * 2**shift) & mask
    x, y, z = cells
    codes, indices = (4 * x + 2 * y + z).sort()  # In Morton order, every node's cells are consecutive.
    differing_bits = codes ^ torch.cat([codes[:1], codes])[:-1]
    levels = torch.zeros_like(indices)
    for level in range(LEVEL_COUNT):
        node_indices = (differing_bits >= 8 ** (LEVEL_COUNT - level)).long().cumsum(0)
        first_indices = torch.full_like(indices, 2**31).scatter_reduce(0, node_indices, indices, "amin")
        levels = levels + (first_indices.gather(0, node_indices) != indices)
    return indices.gather(0, (levels * 2**31 + indices).sort()[1])


def _find_min_area_yaws(points: Tensor) -> Tensor:
    """Return the (B, 3, 3) rotations that `find_min_area_yaw` gives for (B, N, 3) `points`."""
    cosines = points.new_tensor(YAW_COSINES.tolist())
    sines = points.new_tensor(YAW_SINES.tolist())
    directions = torch.stack([torch.cat([cosines, -sines]), torch.cat([sines, cosines])], 1)
    projections = directions @ points[:, :, :2].mT
    lengths, widths = (projections.amax(2) - projections.amin(2)).chunk(2, 1)
    best_indices = (lengths * widths).argmin(1, keepdim=True)
    cos = torch.where(widths > lengths, -sines, cosines).gather(1, best_indices)
    sin = torch.where(widths > lengths, cosines, sines).gather(1, best_indices)
    zero = torch.zeros_like(cos)
    return torch.cat([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3).double()
