"""The Triton kernels of `fisher_vectors` on a grid: per-axis softmax tables, and then each cell's statistics."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointfold.runtime.devices import device_guard

_TABLE_ROWS_PER_PROGRAM = 128
_POINTS_PER_ITERATION = 4
_CELLS_PER_PROGRAM = 128


def launch_statistics(points: Tensor, ptr: Tensor, grid: int, sigma: float) -> Tensor:
    """Return the raw (B, 20, grid³) statistics of the clouds `points[ptr[b] : ptr[b + 1]]`, which are contiguous."""
    cloud_count = len(ptr) - 1
    tables = points.new_empty(points.numel(), grid)
    statistics = points.new_empty(cloud_count, 20, grid**3)
    with device_guard(points.device):
        fill_tables[(triton.cdiv(len(tables), _TABLE_ROWS_PER_PROGRAM),)](
            points, tables, len(tables), 1 / sigma, grid, triton.next_power_of_2(grid), _TABLE_ROWS_PER_PROGRAM
        )
        fill_statistics[cloud_count, triton.cdiv(grid**3, _CELLS_PER_PROGRAM)](
            points, ptr.to(points.device, torch.int64), tables, statistics, 1 / sigma, grid, _POINTS_PER_ITERATION,
            _CELLS_PER_PROGRAM,
        )  # fmt: skip
    return statistics


@triton.jit
def fill_tables(
    coordinates, tables, row_count, inverse_sigma, GRID: tl.constexpr, PADDED_GRID: tl.constexpr, ROWS: tl.constexpr
):
    """Fill the (row_count, GRID) `tables` with the softmax of each of the flat `coordinates` over the grid centers."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, PADDED_GRID)[None, :]
    u = (tl.load(coordinates + rows, rows < row_count, 0.0) - ((2 * columns + 1) / GRID - 1)) * inverse_sigma
    squares = tl.where(columns < GRID, u * u, float("inf"))
    weights = tl.exp(0.5 * (tl.min(squares, 1)[:, None] - squares))
    mask = (rows < row_count) & (columns < GRID)
    tl.store(tables + rows * GRID + columns, weights / tl.sum(weights, 1)[:, None], mask)


@triton.jit
def fill_statistics(
    points, ptr, tables, statistics, inverse_sigma, GRID: tl.constexpr, ROWS: tl.constexpr, CELLS: tl.constexpr
):
    """Fill the (B, 20, GRID³) `statistics`. One program takes CELLS cells of one cloud."""
    cloud = tl.program_id(0).to(tl.int64)
    start, end = tl.load(ptr + cloud), tl.load(ptr + cloud + 1)
    cells = tl.program_id(1) * CELLS + tl.arange(0, CELLS)
    i, j, k = (cells // (GRID * GRID) % GRID)[None, :], (cells // GRID % GRID)[None, :], (cells % GRID)[None, :]
    x, y, z = (2 * i + 1) / GRID - 1, (2 * j + 1) / GRID - 1, (2 * k + 1) / GRID - 1
    zeros = tl.zeros((ROWS, CELLS), tl.float32)
    w_max, w_sum = zeros, zeros
    ux_max, ux_min, ux_sum, vx_max, vx_min, vx_sum = _create_accumulators(zeros)
    uy_max, uy_min, uy_sum, vy_max, vy_min, vy_sum = _create_accumulators(zeros)
    uz_max, uz_min, uz_sum, vz_max, vz_min, vz_sum = _create_accumulators(zeros)
    offset = start
    while offset < end:
        rows = offset + tl.arange(0, ROWS)[:, None]
        # The padding repeats a point. That leaves max and min unchanged, but it must not be summed.
        is_point = (rows < end).to(tl.float32)
        x_indices = 3 * tl.minimum(rows, end - 1)
        table = tables + x_indices * GRID
        w = tl.load(table + i) * tl.load(table + GRID + j) * tl.load(table + 2 * GRID + k)
        w_max, w_sum = tl.maximum(w_max, w), w_sum + w * is_point
        dx = (tl.load(points + x_indices) - x) * inverse_sigma
        dy = (tl.load(points + x_indices + 1) - y) * inverse_sigma
        dz = (tl.load(points + x_indices + 2) - z) * inverse_sigma
        ux_max, ux_min, ux_sum, vx_max, vx_min, vx_sum = _accumulate_axis(
            w, dx, is_point, ux_max, ux_min, ux_sum, vx_max, vx_min, vx_sum
        )
        uy_max, uy_min, uy_sum, vy_max, vy_min, vy_sum = _accumulate_axis(
            w, dy, is_point, uy_max, uy_min, uy_sum, vy_max, vy_min, vy_sum
        )
        uz_max, uz_min, uz_sum, vz_max, vz_min, vz_sum = _accumulate_axis(
            w, dz, is_point, uz_max, uz_min, uz_sum, vz_max, vz_min, vz_sum
        )
        offset += ROWS
    SIZE: tl.constexpr = GRID * GRID * GRID
    point_count = (end - start).to(tl.float32)
    scale = tl.sqrt(tl.full((), SIZE, tl.float32)) / point_count
    pointers = statistics + cloud * 20 * SIZE + cells
    mask = cells < SIZE
    tl.store(pointers, (tl.max(w_max, 0) - 1 / SIZE) * scale, mask)
    tl.store(pointers + SIZE, (tl.sum(w_sum, 0) - point_count / SIZE) * scale, mask)
    _store_axis(pointers + 2 * SIZE, mask, scale, ux_max, ux_min, ux_sum, vx_max, vx_min, vx_sum, SIZE)
    _store_axis(pointers + 3 * SIZE, mask, scale, uy_max, uy_min, uy_sum, vy_max, vy_min, vy_sum, SIZE)
    _store_axis(pointers + 4 * SIZE, mask, scale, uz_max, uz_min, uz_sum, vz_max, vz_min, vz_sum, SIZE)


@triton.jit
def _create_accumulators(zeros):
    maxima, minima = zeros - float("inf"), zeros + float("inf")
    return maxima, minima, zeros, maxima, minima, zeros


@triton.jit
def _accumulate_axis(posterior, offset, is_point, u_max, u_min, u_sum, v_max, v_min, v_sum):
    """Update one axis's accumulators of the mean term u and the deviation term v. `offset` is in units of sigma."""
    u = posterior * offset
    v = u * offset - posterior
    return (
        tl.maximum(u_max, u), tl.minimum(u_min, u), u_sum + u * is_point,
        tl.maximum(v_max, v), tl.minimum(v_min, v), v_sum + v * is_point,
    )  # fmt: skip


@triton.jit
def _store_axis(pointers, mask, scale, u_max, u_min, u_sum, v_max, v_min, v_sum, SIZE: tl.constexpr):
    """Store one axis's six channels, which have a stride of three channels."""
    tl.store(pointers, tl.max(u_max, 0) * scale, mask)
    tl.store(pointers + 3 * SIZE, tl.min(u_min, 0) * scale, mask)
    tl.store(pointers + 6 * SIZE, tl.sum(u_sum, 0) * scale, mask)
    scale *= 0.7071067811865476  # 1 / √2
    tl.store(pointers + 9 * SIZE, tl.max(v_max, 0) * scale, mask)
    tl.store(pointers + 12 * SIZE, tl.min(v_min, 0) * scale, mask)
    tl.store(pointers + 15 * SIZE, tl.sum(v_sum, 0) * scale, mask)
