"""The Triton kernels that fill ellipsoid maps and patches. One program takes one segment, which is one partition."""

import triton
import triton.language as tl

from pointfold.ellipsoid.triton_fit_kernel import compute_moments, load_centered
from pointfold.ops.partitioning.triton_kernel import load_points


@triton.jit
def fill_maps(
    local_points, row_indices, ptr, fits, directions, maps, index, pixel_count, entry_count, first_entry, level_size,
    ANCHORS: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    """Fill one level of `maps` and `index`. A cloud's `level_size` segments are its entries from `first_entry` on."""
    segment = tl.program_id(0).to(tl.int64)
    start, end = tl.load(ptr + segment), tl.load(ptr + segment + 1)
    pixels = tl.program_id(1) * ANCHORS + tl.arange(0, ANCHORS)
    mask = pixels < pixel_count
    radii = fits + 15 * segment + 9
    ax = tl.load(directions + pixels, mask, 0.0) * tl.load(radii).to(tl.float32)
    ay = tl.load(directions + pixel_count + pixels, mask, 0.0) * tl.load(radii + 1).to(tl.float32)
    az = tl.load(directions + 2 * pixel_count + pixels, mask, 0.0) * tl.load(radii + 2).to(tl.float32)
    nearest = start + _search_anchors(local_points, start, end, 0.0, 0.0, 0.0, ax, ay, az, ANCHORS, ROWS)
    entry = segment // level_size * entry_count + first_entry + segment % level_size
    x, y, z = load_points(local_points, nearest, nearest < end)
    tl.store(index + entry * pixel_count + pixels, tl.load(row_indices + nearest, nearest < end, -1), mask)
    tl.store(maps + 3 * entry * pixel_count + pixels, x, mask)
    tl.store(maps + (3 * entry + 1) * pixel_count + pixels, y, mask)
    tl.store(maps + (3 * entry + 2) * pixel_count + pixels, z, mask)


@triton.jit
def fill_patches(
    points, ptr, centers, anchors, maps, partition_count, RADIUS_EPSILON: tl.constexpr,
    CORRELATION_EPSILON: tl.constexpr, PIXELS: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    """Fill `maps`, as `Patches` defines it. Each cloud has `partition_count` segments."""
    segment = tl.program_id(0).to(tl.int64)
    start, end = tl.load(ptr + segment), tl.load(ptr + segment + 1)
    center = centers + 3 * segment
    cx, cy, cz = tl.load(center), tl.load(center + 1), tl.load(center + 2)
    xx, yy, zz, xy, xz, yz = compute_moments(points, start, end, cx, cy, cz, ROWS)
    point_count = (end - start).to(tl.float32)
    scale = 1 / tl.maximum(point_count, 1.0)
    rx, ry, rz = tl.sqrt(xx * scale), tl.sqrt(yy * scale), tl.sqrt(zz * scale)
    pixels = tl.arange(0, PIXELS)
    ax = tl.load(anchors + pixels) * rx
    ay = tl.load(anchors + PIXELS + pixels) * ry
    az = tl.load(anchors + 2 * PIXELS + pixels) * rz
    nearest = start + _search_anchors(points, start, end, cx, cy, cz, ax, ay, az, PIXELS, ROWS)
    x, y, z = load_centered(points, nearest, end, cx, cy, cz)
    patch = maps + segment * (3 * PIXELS + 10)
    _store_axis(patch, 0, x - ax, rx, xy * scale / (rx * ry + CORRELATION_EPSILON), RADIUS_EPSILON, PIXELS)
    _store_axis(patch, 1, y - ay, ry, yz * scale / (ry * rz + CORRELATION_EPSILON), RADIUS_EPSILON, PIXELS)
    _store_axis(patch, 2, z - az, rz, xz * scale / (rz * rx + CORRELATION_EPSILON), RADIUS_EPSILON, PIXELS)
    cloud_ptr = ptr + segment // partition_count * partition_count
    cloud_point_count = (tl.load(cloud_ptr + partition_count) - tl.load(cloud_ptr)).to(tl.float32)
    tl.store(patch + 3 * PIXELS + 9, tl.sqrt(point_count * partition_count / cloud_point_count))


@triton.jit
def _search_anchors(points, start, end, cx, cy, cz, ax, ay, az, ANCHORS: tl.constexpr, ROWS: tl.constexpr):
    """Return the index, relative to `start`, of the point nearest to each anchor a, which is relative to c."""
    min_scores = tl.full((ANCHORS, ROWS), float("inf"), tl.float32)
    nearest_indices = tl.zeros((ANCHORS, ROWS), tl.int32)
    offset = start
    while offset < end:
        rows = offset + tl.arange(0, ROWS)[None, :]
        x, y, z = load_centered(points, rows, end, cx, cy, cz)
        half_norms = tl.where(rows < end, (x * x + y * y + z * z) / 2, float("inf"))
        scores = half_norms - x * ax[:, None] - y * ay[:, None] - z * az[:, None]
        nearest_indices = tl.where(scores < min_scores, (rows - start).to(tl.int32), nearest_indices)
        min_scores = tl.minimum(scores, min_scores)
        offset += ROWS
    return tl.min(tl.where(min_scores == tl.min(min_scores, 1)[:, None], nearest_indices, 2**31 - 1), 1)


@triton.jit
def _store_axis(
    patch, AXIS: tl.constexpr, offsets, radius, correlation, RADIUS_EPSILON: tl.constexpr, PIXELS: tl.constexpr
):
    tl.store(patch + AXIS * PIXELS + tl.arange(0, PIXELS), offsets)
    tl.store(patch + 3 * PIXELS + AXIS, radius)
    tl.store(patch + 3 * PIXELS + 3 + AXIS, tl.log(radius + RADIUS_EPSILON))
    tl.store(patch + 3 * PIXELS + 6 + AXIS, correlation)
