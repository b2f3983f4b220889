"""The PyTorch reference implementation of `compute_descriptors`. A GPU and ONNX graphs run it too."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pointfold.ellipsoid.descriptor_kernel import (
    CLOUD_WEIGHT,
    EPSILON,
    FRAME_SWEEPS,
    RELATIVE_VARIANCE_EPSILON,
    SKEWNESS_EPSILON,
    VARIANCE_EPSILON,
)
from pointfold.ellipsoid.patch_kernel import CORRELATION_EPSILON
from pointfold.ops.gather import gather_rows
from pointfold.ops.geometry.kernel import AXIS_PAIRS


class _Ellipsoids(NamedTuple):
    counts: Tensor  # (B, K, 1), relative to the cloud's mean
    means: Tensor  # (B, K, 3)
    covariances: Tensor  # (B, K, 6): xx, yy, zz, xy, yz and zx


def compute_descriptors_reference(
    maps: Tensor, means: Tensor, neighbors: Tensor, coarse_neighbors: Tensor, axis_count: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the fields of `Descriptors` for those of `Patches` without pixels."""
    radii = maps[..., :3]
    covariances = torch.cat([radii * radii, maps[..., 6:9] * (radii * radii.roll(-1, 2) + CORRELATION_EPSILON)], 2)
    patches = _Ellipsoids(maps[..., 9:] * maps[..., 9:] + EPSILON, means, covariances)
    frames = torch.eye(4, 3, device=maps.device).repeat(maps.shape[0], 1, 1)
    if axis_count:
        axes = _estimate_axes(patches, axis_count)
        means = means @ axes
        shifts = -(means.amin(1, keepdim=True) + means.amax(1, keepdim=True)) / 2
        patches = _Ellipsoids(patches.counts, means + shifts, covariances @ _build_covariance_map(axes))
        frames = torch.cat([axes, shifts], 1)
    centers = patches.means
    neighborhoods = _merge_ellipsoids(patches, neighbors)
    regions = _merge_ellipsoids(neighborhoods, coarse_neighbors)
    ellipsoids = _Ellipsoids(*(torch.cat(fields, 1) for fields in zip(patches, neighborhoods, regions, strict=True)))
    origins = torch.cat([torch.zeros_like(centers), centers, centers[:, : coarse_neighbors.shape[1]]], 1)
    *fine, coarse = _describe_ellipsoids(ellipsoids, origins).split(centers.shape[1], 1)
    return torch.cat(fine, 2), coarse.contiguous(), centers, frames


def _compute_products(vectors: Tensor) -> Tensor:
    """Return the (..., 6) products xx, yy, zz, xy, yz and zx of the (..., 3) `vectors`."""
    return torch.cat([vectors * vectors, vectors * vectors.roll(-1, -1)], -1)


def _compute_quadratic_form(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Return the (..., 1) vᵀ M v of the (..., 6) symmetric `matrices` and the (..., 3) `vectors`."""
    terms = matrices * _compute_products(vectors)
    return (terms[..., :3] + 2 * terms[..., 3:]).sum(-1, keepdim=True)


def _build_covariance_map(axes: Tensor) -> Tensor:
    """Return the (B, 6, 6) map of covariances into the frame of the columns of the (B, 3, 3) `axes`."""
    left, right = torch.cat([axes, axes], 2), torch.cat([axes, axes.roll(-1, 2)], 2)
    return torch.cat([left * right, left * right.roll(-1, 1) + right * left.roll(-1, 1)], 1)


def _merge_ellipsoids(ellipsoids: _Ellipsoids, members: Tensor) -> _Ellipsoids:
    counts, means, covariances = gather_rows(torch.cat(ellipsoids, 2), members).split([1, 3, 6], 3)
    weights = (counts / counts.sum(2, keepdim=True)).mT
    merged_means = weights @ means
    merged_covariances = weights @ (covariances + _compute_products(means - merged_means))
    return _Ellipsoids(counts.mean(2), merged_means[:, :, 0], merged_covariances[:, :, 0])


def _describe_ellipsoids(ellipsoids: _Ellipsoids, origins: Tensor | float) -> Tensor:
    counts, means, covariances = ellipsoids
    variances, products = covariances.chunk(2, 2)
    variances = variances + (VARIANCE_EPSILON + RELATIVE_VARIANCE_EPSILON * variances.sum(2, keepdim=True))
    traces = variances.sum(2, keepdim=True)
    variances, products = variances / traces, products / traces
    minors = (variances * variances.roll(-1, 2) - products * products).roll(-1, 2)
    cofactors = (products * products.roll(-1, 2)).roll(-1, 2) - products * variances.roll(1, 2)
    areas = minors.sum(2, keepdim=True)
    shapes, normals = torch.cat([variances, products], 2), torch.cat([minors, cofactors], 2) / areas
    terms = shapes * normals
    offsets = means - origins
    squares = (
        traces,
        areas,
        terms[..., :1] + terms[..., 3:4] + terms[..., 5:],
        _compute_quadratic_form(normals, means),
        _compute_quadratic_form(shapes, means) / ((means * means).sum(2, keepdim=True) + EPSILON),
        (offsets * offsets).sum(2, keepdim=True),
        counts,
    )
    roots = torch.cat(squares, 2).clamp(min=1e-30).sqrt()
    length, width, thickness, alignments, distance_and_count = roots.split([1, 1, 1, 2, 2], 2)
    sizes = length, length * width, length * thickness, width, thickness / width
    return torch.cat([shapes, normals, *sizes, alignments, offsets, distance_and_count], 2)


@torch.no_grad()
def _estimate_axes(patches: _Ellipsoids, axis_count: int) -> Tensor:
    """Return the (B, 3, 3) rotations whose columns are the axes that `Descriptors` defines."""
    cloud_count, partition_count, _ = patches.means.shape
    device = patches.means.device
    whole = _merge_ellipsoids(patches, torch.arange(partition_count, device=device).expand(cloud_count, 1, -1))
    traces = whole.covariances[..., :3].sum(2, keepdim=True) + EPSILON
    cloud_shapes = whole.covariances / traces
    normals = _describe_ellipsoids(patches, 0)[..., 6:12]
    moments = normals.mT @ normals / partition_count + CLOUD_WEIGHT * cloud_shapes.mT @ cloud_shapes

    eye = torch.eye(3, device=device)
    axes = eye.expand(cloud_count, 3, 3)
    pairs = AXIS_PAIRS if axis_count == 3 else AXIS_PAIRS[:1]
    sweep_count = FRAME_SWEEPS if axis_count == 3 else 1
    for step, (p, q) in enumerate(pairs * (sweep_count + 1)):
        covariance_map = _build_covariance_map(axes)
        difference = covariance_map[..., p, None] - covariance_map[..., q, None]
        if step < sweep_count * len(pairs):
            forms = torch.cat([difference, 2 * covariance_map[..., 3 + (p if q == p + 1 else q), None]], 2)
            uu, uv, _, vv = (forms.mT @ moments @ forms).reshape(-1, 4, 1).split(1, 1)
            angles = torch.atan2(2 * uv, uu - vv + EPSILON) / 4
        else:  # The last sweep sorts.
            angles = math.pi / 2 * (cloud_shapes @ difference < 0)
        plane = (eye[p] + eye[q]) * eye
        generator = eye[q, :, None] * eye[p] - eye[p, :, None] * eye[q]
        axes = axes @ (eye - plane + angles.cos() * plane + angles.sin() * generator)

    offsets = (patches.means - whole.means) @ axes[..., :axis_count]
    squares = patches.counts * offsets * offsets
    variances = squares.mean(1, keepdim=True) + SKEWNESS_EPSILON * traces
    skewness = (squares * offsets).sum(1, keepdim=True) / (variances * variances.sqrt())
    is_negative = skewness < 0
    is_weakest = torch.arange(axis_count, device=device) == skewness.abs().argmin(2, keepdim=True)
    is_flipped = is_negative ^ (is_weakest & (is_negative.sum(2, keepdim=True) % 2 == 1))
    return torch.cat([axes[..., :axis_count] * (1 - 2 * is_flipped.float()), axes[..., axis_count:]], 2)
