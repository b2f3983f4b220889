"""Rotation-invariant shape descriptors, from spherical harmonics on concentric shells."""

import math
from functools import cache

import numpy as np

_MAX_DEGREE = 6
_SHELL_RADII = np.array([0.35, 0.75, 1.15, 1.6], np.float32)  # In RMS radii.
_SHELL_WIDTH = 0.25


def compute_descriptor(points: np.ndarray) -> np.ndarray:
    """Return a (73,) float32 vector that changes little when the (3, N) `points` are rotated or sampled again."""
    points = points - points.mean(1, keepdims=True)
    points /= np.sqrt((points**2).sum(0).mean()) or 1
    deviations = np.sqrt(np.abs(np.linalg.eigvalsh(points @ points.T / points.shape[1])))
    return np.concatenate([compute_invariants(points, compute_shell_weights(points)), deviations])


def compute_shell_weights(points: np.ndarray) -> np.ndarray:
    """Return the (4, N) soft membership in each shell of (3, N) centered `points` of unit RMS radius."""
    radii = np.linalg.norm(points, axis=0)
    return np.asarray(np.exp(-0.5 * ((radii - _SHELL_RADII[:, None]) / _SHELL_WIDTH) ** 2))


def compute_invariants(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rotation invariants of C densities over the directions of (3, N) `points`, with (C, N) `weights`.

    For each degree, they are the upper triangle of the square root of the (C, C) Gram matrix of the densities'
    harmonic coefficients. The square root makes the sampling noise about equal in all entries, and for all shapes.
    """
    coefficients = (weights @ _compute_harmonics(points).T).astype(np.float64) / points.shape[1]
    blocks = np.split(coefficients, np.arange(1, _MAX_DEGREE + 1) ** 2, axis=1)
    eigenvalues, eigenvectors = np.linalg.eigh([block @ block.T for block in blocks])
    roots = (eigenvectors * np.sqrt(np.abs(eigenvalues))[:, None]) @ eigenvectors.mT
    rows, columns = _get_upper_triangle(len(weights))
    return np.asarray(roots[:, rows, columns] * np.where(rows == columns, 1, math.sqrt(2)), np.float32).ravel()


_get_upper_triangle = cache(np.triu_indices)


def _compute_harmonics(points: np.ndarray) -> np.ndarray:
    """Return the (49, N) Schmidt semi-normalized real spherical harmonics of the directions of (3, N) `points`."""
    x, y, z = points / (np.linalg.norm(points, axis=0) + np.float32(1e-12))
    azimuth = x + 1j * y
    previous = np.zeros((0, len(z)), np.complex64)
    current = np.ones((1, len(z)), np.complex64)  # By order, from 0 to the degree.
    rows = [current.real]
    for degree in range(1, _MAX_DEGREE + 1):
        squared_orders = np.arange(degree, dtype=np.float32)[:, None] ** 2
        lower_orders = (2 * degree - 1) * z * current
        lower_orders[:-1] -= np.sqrt((degree - 1) ** 2 - squared_orders[:-1]) * previous
        lower_orders /= np.sqrt(degree**2 - squared_orders)
        top_order = current[-1:] * azimuth * (math.sqrt(1 - 0.5 / degree) if degree > 1 else 1)
        previous, current = current, np.concatenate([lower_orders, top_order])
        rows += [current.real, current.imag[1:]]
    return np.concatenate(rows)
