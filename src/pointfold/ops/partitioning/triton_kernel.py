"""The Triton kernel of k-means partitioning. One program takes one segment, and a tie goes to the first candidate."""

import triton
import triton.language as tl


@triton.jit
def load_points(points, rows, mask):
    """Return x, y and z of the `rows` of the (T, 3) `points`, with zeros where `mask` is false."""
    pointers = points + 3 * rows
    return tl.load(pointers, mask, 0.0), tl.load(pointers + 1, mask, 0.0), tl.load(pointers + 2, mask, 0.0)


@triton.jit
def compute_segment_mean(points, start, end, BLOCK: tl.constexpr):
    """Return the float64 mean x, y and z of rows `start:end` of `points`."""
    sum_x = tl.zeros((BLOCK,), tl.float64)
    sum_y, sum_z = sum_x, sum_x
    offset = start
    while offset < end:
        rows = offset + tl.arange(0, BLOCK)
        x, y, z = load_points(points, rows, rows < end)
        sum_x, sum_y, sum_z = sum_x + x.to(tl.float64), sum_y + y.to(tl.float64), sum_z + z.to(tl.float64)
        offset += BLOCK
    point_count = (end - start).to(tl.float64)
    return tl.sum(sum_x, 0) / point_count, tl.sum(sum_y, 0) / point_count, tl.sum(sum_z, 0) / point_count


@triton.jit
def partition_segments(
    points, ptr, min_distances, assignments, centers, partition_count, steps, PADDED_COUNT: tl.constexpr,
    ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Fill the (T,) `assignments` and the (S, partition_count, 3) `centers`. `min_distances` is (T,) scratch memory."""
    segment = tl.program_id(0).to(tl.int64)
    start, end = tl.load(ptr + segment), tl.load(ptr + segment + 1)
    lanes = tl.arange(0, PADDED_COUNT)
    if end > start:
        mean_x, mean_y, mean_z = compute_segment_mean(points, start, end, BLOCK)
        x, y, z = mean_x.to(tl.float32), mean_y.to(tl.float32), mean_z.to(tl.float32)
        cx = tl.zeros((PADDED_COUNT,), tl.float32)
        cy, cz = cx, cx
        k = tl.zeros((), tl.int32)
        while k < partition_count:
            # The first seed is farthest from the mean, and each later one from the seeds before it.
            seed = points + 3 * _update_min_distances(points, min_distances, start, end, x, y, z, k > 1, BLOCK)
            x, y, z = tl.load(seed), tl.load(seed + 1), tl.load(seed + 2)
            cx, cy, cz = tl.where(lanes == k, x, cx), tl.where(lanes == k, y, cy), tl.where(lanes == k, z, cz)
            k += 1
        first_partition = segment * partition_count
        step = tl.zeros((), tl.int32)
        while step <= steps:
            cx, cy, cz = _update_centers(
                points, assignments, start, end, cx, cy, cz, first_partition, partition_count, step == steps,
                PADDED_COUNT, ROWS,
            )  # fmt: skip
            step += 1
        pointers = centers + 3 * (first_partition + lanes)
        tl.store(pointers, cx, lanes < partition_count)
        tl.store(pointers + 1, cy, lanes < partition_count)
        tl.store(pointers + 2, cz, lanes < partition_count)


@triton.jit
def _update_min_distances(points, min_distances, start, end, cx, cy, cz, keep_previous, BLOCK: tl.constexpr):
    """Store the squared distances to c, or their minimum with the previous ones. Return the row of the largest."""
    max_distances = tl.full((BLOCK,), -1.0, tl.float32)
    max_rows = tl.zeros((BLOCK,), tl.int64)
    offset = start
    while offset < end:
        rows = offset + tl.arange(0, BLOCK)
        x, y, z = load_points(points, rows, rows < end)
        distances = (x - cx) * (x - cx) + (y - cy) * (y - cy) + (z - cz) * (z - cz)
        previous = tl.load(min_distances + rows, rows < tl.where(keep_previous, end, start), float("inf"))
        distances = tl.minimum(distances, previous)
        tl.store(min_distances + rows, distances, rows < end)
        is_larger = (rows < end) & (distances > max_distances)
        max_distances = tl.where(is_larger, distances, max_distances)
        max_rows = tl.where(is_larger, rows, max_rows)
        offset += BLOCK
    tl.debug_barrier()  # The next call reads `min_distances`.
    return tl.min(tl.where(max_distances == tl.max(max_distances, 0), max_rows, end), 0)


@triton.jit
def _update_centers(
    points, assignments, start, end, cx, cy, cz, first_partition, partition_count, is_last_step,
    PADDED_COUNT: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    """Run one k-means step. It sums the offsets from the previous centers, which keeps float32 accurate."""
    lanes = tl.arange(0, PADDED_COUNT)[None, :]
    counts = tl.zeros((ROWS, PADDED_COUNT), tl.float32)
    sum_x, sum_y, sum_z = counts, counts, counts
    offset = start
    while offset < end:
        rows = offset + tl.arange(0, ROWS)
        x, y, z = load_points(points, rows, rows < end)
        dx, dy, dz = x[:, None] - cx[None, :], y[:, None] - cy[None, :], z[:, None] - cz[None, :]
        nearest = tl.argmin(tl.where(lanes < partition_count, dx * dx + dy * dy + dz * dz, float("inf")), 1)
        tl.store(assignments + rows, first_partition + nearest, rows < tl.where(is_last_step, end, start))
        members = ((nearest[:, None] == lanes) & (rows < end)[:, None]).to(tl.float32)
        sum_x, sum_y, sum_z = sum_x + members * dx, sum_y + members * dy, sum_z + members * dz
        counts += members
        offset += ROWS
    sizes = tl.maximum(tl.sum(counts, 0), 1.0)
    return cx + tl.sum(sum_x, 0) / sizes, cy + tl.sum(sum_y, 0) / sizes, cz + tl.sum(sum_z, 0) / sizes
