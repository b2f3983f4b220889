"""Numba helpers that select a cloud's sample from its lattice cell codes, independently of row order.

A code packs a cell's three coordinates, or is -1 for an excluded row. A key is the hash of a code.
"""

import numpy as np

from pointfold.ops.geometry.kernel import KEY_BITS, argsort_hashes, hash_cell
from pointfold.runtime.jit import jit_helper

LEVEL_COUNT = 12  # Octree levels, and bits in each coordinate of a code.


@jit_helper
def sample_uniformly(codes: np.ndarray, features: np.ndarray, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and keys of the `max_count` cells with the smallest keys: a uniform pseudorandom sample."""
    key_fraction = 2 * max_count / len(codes)
    candidate_codes = np.empty_like(codes)
    while True:
        candidate_count = np.int64(0)
        for row in range(len(codes)):
            is_candidate = codes[row] >= 0 and hash_cell(codes[row]) < key_fraction * 2**KEY_BITS
            candidate_codes[row] = codes[row] if is_candidate else -1
            candidate_count += is_candidate
        rows, keys = _find_representatives(candidate_codes, features, np.int64(LEVEL_COUNT), candidate_count)
        if len(rows) >= max_count or key_fraction >= 1:
            return rows[:max_count], keys[:max_count]
        key_fraction *= 4


@jit_helper
def sample_evenly(codes: np.ndarray, features: np.ndarray, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `max_count` rows in distinct cells, evenly spread at any density, and their keys, in key order.

    Each octree cell is represented by its point with the smallest key. The sample has every representative of the
    finest level that fits in `max_count`, and then those of the next level with the smallest keys.
    """
    level = np.int64(LEVEL_COUNT)
    if len(codes) > max_count:
        level = np.int64(0)
        while 8 ** (level + 1) <= max_count:
            level += 1
    coarse_keys = np.empty(0, np.int64)
    while True:
        # The previous level had fewer than `max_count` cells, so this one has fewer than eight times as many.
        rows, keys = _find_representatives(codes, features, level, min(len(codes), 8 * max_count))
        if len(rows) >= max_count or level == LEVEL_COUNT:
            break
        level += 1
        coarse_keys = keys
    free_count = max_count - len(coarse_keys)
    selected_count = 0
    coarse_index = 0
    for i in range(len(rows)):
        is_coarse = coarse_index < len(coarse_keys) and coarse_keys[coarse_index] == keys[i]
        if is_coarse or free_count > 0:
            rows[selected_count] = rows[i]
            keys[selected_count] = keys[i]
            selected_count += 1
            coarse_index += is_coarse
            free_count -= not is_coarse
    return rows[:selected_count], keys[:selected_count]


@jit_helper
def _find_representatives(
    codes: np.ndarray, features: np.ndarray, level: int, max_cell_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and key of the point with the smallest key in each octree cell of `level`, in key order."""
    slot_bits = 4
    while 2**slot_bits < 4 * max_cell_count:
        slot_bits += 1
    slots = np.full(1 << slot_bits, -1, np.int32)
    cells = np.empty(max_cell_count, np.int64)
    rows = np.empty(max_cell_count, np.int64)
    keys = np.empty(max_cell_count, np.int64)
    cell_count = 0
    level_mask = (2**LEVEL_COUNT - (1 << (LEVEL_COUNT - level))) * (1 + 2**LEVEL_COUNT + 2 ** (2 * LEVEL_COUNT))
    for row in range(len(codes)):
        if codes[row] < 0:
            continue
        cell = codes[row] & level_mask
        key = hash_cell(codes[row])
        slot = np.int64(np.uint64(cell) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - slot_bits))
        while slots[slot] >= 0 and cells[slots[slot]] != cell:
            slot = (slot + 1) & (len(slots) - 1)
        index = slots[slot]
        if index < 0:
            slots[slot] = cell_count
            cells[cell_count] = cell
            rows[cell_count] = row
            keys[cell_count] = key
            cell_count += 1
        elif key < keys[index] or (key == keys[index] and _has_smaller_features(features, row, rows[index])):
            rows[index] = row
            keys[index] = key
    order = argsort_hashes(keys[:cell_count])
    sorted_rows = np.empty(cell_count, np.int64)
    sorted_keys = np.empty(cell_count, np.int64)
    for i in range(cell_count):
        sorted_rows[i] = rows[order[i]]
        sorted_keys[i] = keys[order[i]]
    return sorted_rows, sorted_keys


@jit_helper
def _has_smaller_features(features: np.ndarray, row: int, other_row: int) -> bool:
    """Compare two rows lexicographically. This, and not row order, breaks a tie within one lattice cell."""
    for channel in range(features.shape[1]):
        if features[row, channel] != features[other_row, channel]:
            return features[row, channel] < features[other_row, channel]
    return False
