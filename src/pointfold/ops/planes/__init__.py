"""Planes: local fits, detection and inlier removal. A plane (a, b, c, d) has the unit normal (a, b, c)."""

from pointfold.ops.planes.kernel import detect_planes, fit_local_planes, remove_plane_inliers

__all__ = ["detect_planes", "fit_local_planes", "remove_plane_inliers"]
