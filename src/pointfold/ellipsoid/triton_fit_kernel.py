"""The Triton kernel that fits an ellipsoid to each segment of points. A 3-vector is a block of four lanes."""

# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from pointfold.ops.partitioning.triton_kernel import compute_segment_mean, load_points


@triton.jit
def fit_ellipsoids(
    points, ptr, fits, local_points, SPHERICAL: tl.constexpr, IN_PARENT_FRAME: tl.constexpr, SWEEPS: tl.constexpr,
    SIGN_TOLERANCE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Fill the (S, 5, 3) `fits` with each segment's three axes, its radii, and its center along those axes.

    Fill the (T, 3) `local_points` with the points in their ellipsoid's frame. One program takes one segment.
    """
    segment = tl.program_id(0).to(tl.int64)
    start, end = tl.load(ptr + segment), tl.load(ptr + segment + 1)
    fit = fits + 15 * segment
    lanes = tl.arange(0, 4)
    if end > start:
        mx, my, mz = compute_segment_mean(points, start, end, BLOCK)
        a, b, c = (lanes == 0).to(tl.float64), (lanes == 1).to(tl.float64), (lanes == 2).to(tl.float64)
        if not SPHERICAL:
            a, b, trace = _compute_eigenvectors(points, start, end, mx, my, mz, a, b, c, SWEEPS, BLOCK)
            if IN_PARENT_FRAME:
                a = _orient_by_skewness(points, start, end, mx, my, mz, a, trace, BLOCK)
                b = _orient_by_skewness(points, start, end, mx, my, mz, b, trace, BLOCK)
                c = _cross(a, b)
            else:
                c = _orient_by_largest_component(_cross(a, b), SIGN_TOLERANCE)
                a = _orient_by_largest_component(a, SIGN_TOLERANCE)
                b = _cross(c, a)
        _fit_axis(points, start, end, mx, my, mz, a, fit, local_points, 0, SPHERICAL, BLOCK)
        _fit_axis(points, start, end, mx, my, mz, b, fit, local_points, 1, SPHERICAL, BLOCK)
        _fit_axis(points, start, end, mx, my, mz, c, fit, local_points, 2, SPHERICAL, BLOCK)


@triton.jit
def load_centered(points, rows, end, mx, my, mz):
    """Return the `rows` of `points` minus (mx, my, mz), in the precision of `mx`. Rows from `end` on give zeros."""
    mask = rows < end
    x, y, z = load_points(points, rows, mask)
    return tl.where(mask, x - mx, 0.0), tl.where(mask, y - my, 0.0), tl.where(mask, z - mz, 0.0)


@triton.jit
def compute_moments(points, start, end, mx, my, mz, BLOCK: tl.constexpr):
    """Return the sums of xx, yy, zz, xy, xz and yz over rows `start:end` of `points`, about (mx, my, mz)."""
    xx = tl.zeros((BLOCK,), mx.dtype)
    yy, zz, xy, xz, yz = xx, xx, xx, xx, xx
    offset = start
    while offset < end:
        x, y, z = load_centered(points, offset + tl.arange(0, BLOCK), end, mx, my, mz)
        xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
        xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
        offset += BLOCK
    return tl.sum(xx, 0), tl.sum(yy, 0), tl.sum(zz, 0), tl.sum(xy, 0), tl.sum(xz, 0), tl.sum(yz, 0)


@triton.jit
def _unpack_vector(vector):
    lanes = tl.arange(0, 4)
    return (
        tl.sum(tl.where(lanes == 0, vector, 0.0), 0),
        tl.sum(tl.where(lanes == 1, vector, 0.0), 0),
        tl.sum(tl.where(lanes == 2, vector, 0.0), 0),
    )


@triton.jit
def _cross(a, b):
    lanes = tl.arange(0, 4)
    ax, ay, az = _unpack_vector(a)
    bx, by, bz = _unpack_vector(b)
    return tl.where(lanes == 0, ay * bz - az * by, tl.where(lanes == 1, az * bx - ax * bz, ax * by - ay * bx))


@triton.jit
def _compute_eigenvectors(points, start, end, mx, my, mz, a, b, c, SWEEPS: tl.constexpr, BLOCK: tl.constexpr):
    """Rotate the basis (a, b, c) by Jacobi sweeps. Return the two longest principal axes, and the scatter's trace."""
    xx, yy, zz, xy, xz, yz = compute_moments(points, start, end, mx, my, mz, BLOCK)
    trace = xx + yy + zz
    tolerance = 1e-12 * trace
    for _ in range(SWEEPS):
        xx, yy, xy, xz, yz, a, b = _apply_jacobi_rotation(xx, yy, xy, xz, yz, a, b, tolerance)
        xx, zz, xz, xy, yz, a, c = _apply_jacobi_rotation(xx, zz, xz, xy, yz, a, c, tolerance)
        yy, zz, yz, xy, xz, b, c = _apply_jacobi_rotation(yy, zz, yz, xy, xz, b, c, tolerance)
    xx, yy, a, b = _sort_eigenpairs(xx, yy, a, b, tolerance)
    xx, zz, a, c = _sort_eigenpairs(xx, zz, a, c, tolerance)
    yy, zz, b, c = _sort_eigenpairs(yy, zz, b, c, tolerance)
    return a, b, trace


@triton.jit
def _apply_jacobi_rotation(pp, qq, pq, rp, rq, p, q, tolerance):
    """Zero the matrix element `pq` by rotating the axes `p` and `q`. The third axis is r."""
    off_diagonal = 2 * pq
    difference = pp - qq
    rotates = tl.abs(off_diagonal) > tolerance
    denominator = tl.abs(difference) + tl.sqrt(difference * difference + off_diagonal * off_diagonal)
    tangent = tl.where(difference >= 0, off_diagonal, -off_diagonal) / tl.where(rotates, denominator, 1.0)
    tangent = tl.where(rotates, tangent, 0.0)
    cosine = 1 / tl.sqrt(1 + tangent * tangent)
    sine = tangent * cosine
    return (
        pp + tangent * pq, qq - tangent * pq, tl.where(rotates, 0.0, pq),
        cosine * rp + sine * rq, cosine * rq - sine * rp, cosine * p + sine * q, cosine * q - sine * p,
    )  # fmt: skip


@triton.jit
def _sort_eigenpairs(pp, qq, p, q, tolerance):
    swap = qq > pp + tolerance
    return tl.where(swap, qq, pp), tl.where(swap, pp, qq), tl.where(swap, q, p), tl.where(swap, p, q)


@triton.jit
def _orient_by_skewness(points, start, end, mx, my, mz, axis, trace, BLOCK: tl.constexpr):
    ax, ay, az = _unpack_vector(axis)
    third_moments = tl.zeros((BLOCK,), tl.float64)
    offset = start
    while offset < end:
        x, y, z = load_centered(points, offset + tl.arange(0, BLOCK), end, mx, my, mz)
        projections = ax * x + ay * y + az * z
        third_moments += projections * projections * projections
        offset += BLOCK
    return tl.where(tl.sum(third_moments, 0) < -1e-9 * trace * tl.sqrt(trace), -axis, axis)


@triton.jit
def _orient_by_largest_component(axis, TOLERANCE: tl.constexpr):
    x, y, z = _unpack_vector(axis)
    threshold = tl.maximum(tl.maximum(tl.abs(x), tl.abs(y)), tl.abs(z)) - TOLERANCE
    largest_component = tl.where(tl.abs(x) >= threshold, x, tl.where(tl.abs(y) >= threshold, y, z))
    return tl.where(largest_component < 0, -axis, axis)


@triton.jit
def _fit_axis(
    points, start, end, mx, my, mz, axis, fit, local_points, K: tl.constexpr, SPHERICAL: tl.constexpr,
    BLOCK: tl.constexpr,
):  # fmt: skip
    """Store `axis` as axis K of `fit`, with the radius, the center and the points' coordinates along it."""
    ax, ay, az = _unpack_vector(axis)
    lower = tl.zeros((BLOCK,), tl.float64)  # Relative to the mean, which lies between the bounds.
    upper = lower
    offset = start
    while offset < end:
        x, y, z = load_centered(points, offset + tl.arange(0, BLOCK), end, mx, my, mz)
        extents = tl.sqrt(x * x + y * y + z * z) if SPHERICAL else ax * x + ay * y + az * z
        lower = tl.minimum(lower, -extents if SPHERICAL else extents)
        upper = tl.maximum(upper, extents)
        offset += BLOCK
    center = (tl.max(upper, 0) + tl.min(lower, 0)) / 2
    radius = (tl.max(upper, 0) - tl.min(lower, 0)) / 2
    offset = start
    while offset < end:
        rows = offset + tl.arange(0, BLOCK)
        x, y, z = load_centered(points, rows, end, mx, my, mz)
        tl.store(local_points + 3 * rows + K, (ax * x + ay * y + az * z - center).to(tl.float32), rows < end)
        offset += BLOCK
    tl.store(fit + 3 * K + tl.arange(0, 4), axis, tl.arange(0, 4) < 3)
    tl.store(fit + 9 + K, radius)
    tl.store(fit + 12 + K, center + ax * mx + ay * my + az * mz)
