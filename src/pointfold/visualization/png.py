"""A view as a PNG, through Matplotlib and with no browser. Tables are omitted."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from pointfold.visualization.figures import PALETTE, TEXT_COLOR, Heatmap, Layer, LinePlot, ScatterPlot, Table, View
from pointfold.visualization.output_marker import GENERATOR_NAME
from pointfold.visualization.rasterizer import interpolate_corner_values, rasterize_triangles

_AZIMUTH = np.radians(37)
_ELEVATION = np.radians(25)
# Rows: right, up and toward the camera.
_CAMERA = np.array(
    [[1, 0, 0], [0, np.sin(_ELEVATION), np.cos(_ELEVATION)], [0, -np.cos(_ELEVATION), np.sin(_ELEVATION)]]
) @ np.array([[np.cos(_AZIMUTH), np.sin(_AZIMUTH), 0], [-np.sin(_AZIMUTH), np.cos(_AZIMUTH), 0], [0, 0, 1]])
_LIGHT_DIRECTION = np.array([-0.36, 0.6, 0.714])  # A unit vector in the camera's frame.
_AMBIENT_LIGHT = 0.5
_AXIS_LIMIT = 1.1
_SURFACE_RESOLUTION = 800  # More pixels than a panel has, which antialiases the edges.
_PANEL_INCHES = 4.8


def write_png(view: View, path: Path) -> None:
    """Write the plots of `view` to `path`, as a grid of panels."""
    plots = [figure for _, figures in view.sections for figure in figures if not isinstance(figure, Table)]
    column_count = len(plots) if len(plots) <= 4 else 3
    row_count = -(-len(plots) // column_count)
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = Figure(figsize=(_PANEL_INCHES * column_count, _PANEL_INCHES * row_count + 0.3), layout="constrained")
        figure.suptitle(view.title, fontsize=12, fontweight="bold")
        for panel_number, plot in enumerate(plots, 1):
            axes = figure.add_subplot(row_count, column_count, panel_number, title=plot.title)
            if isinstance(plot, ScatterPlot):
                _draw_scatter_plot(axes, plot)
            elif isinstance(plot, Heatmap):
                _draw_heatmap(axes, plot)
            else:
                _draw_line_plot(axes, plot)
        figure.savefig(path, dpi=130, format="png", metadata={"Software": GENERATOR_NAME})


def _draw_scatter_plot(axes: Any, plot: ScatterPlot) -> None:
    """The plot is projected here, because Matplotlib's 3D axes sort by depth only within a layer."""
    surface_layers = [layer for layer in plot.layers if layer.faces is not None]
    point_layers = [layer for layer in plot.layers if layer.faces is None and not layer.lines]
    z_buffer = _draw_surfaces(axes, surface_layers) if surface_layers else None
    if point_layers:
        _draw_points(axes, point_layers, plot.compute_point_size(), z_buffer)
    for layer in plot.layers:
        if layer.lines:
            axes.plot(*_project(layer.points)[:, :2].T, color=layer.color, linewidth=0.4, alpha=0.7)

    axis_limit = _AXIS_LIMIT
    for layer in plot.merge_box_outlines():
        outline = _project(layer.points)[:, :2]
        axes.plot(*outline.T, color=layer.color, linewidth=0.9)
        axis_limit = max(axis_limit, 1.02 * np.nanmax(np.abs(outline)))
    background = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    for box in plot.boxes:
        x = _project(box.center)[0]
        y = np.nanmax(_project(box.compute_outline())[:, 1]) + 0.01
        axes.text(
            x, y, box.label, color=TEXT_COLOR, fontsize=8, ha="center", va="bottom", bbox=background, clip_on=True
        )

    axes.set(xlim=(-axis_limit, axis_limit), ylim=(-axis_limit, axis_limit), aspect="equal")
    axes.set_axis_off()
    named_layers = [layer for layer in plot.layers if isinstance(layer.color, str) and layer.name]
    if named_layers:
        handles = [axes.plot([], [], "-" if layer.lines else "o", color=layer.color)[0] for layer in named_layers]
        names = [f" {layer.name}" for layer in named_layers]  # Matplotlib hides a name that starts with "_".
        axes.legend(handles, names, loc="upper left", frameon=False, handletextpad=0)


def _project(points: np.ndarray) -> np.ndarray:
    return np.asarray(points @ _CAMERA.T)


def _to_raster_coordinates(projected_points: np.ndarray) -> np.ndarray:
    pixels_per_unit = _SURFACE_RESOLUTION / (2 * _AXIS_LIMIT)
    return (projected_points + _AXIS_LIMIT) * pixels_per_unit - 0.5


def _compute_colors(axes: Any, layer: Layer) -> np.ndarray:
    """Return the (N, 3) RGB colors of a layer's points. A layer on a color scale adds a color bar to `axes`."""
    if isinstance(layer.color, str):
        return np.tile(matplotlib.colors.to_rgb(layer.color), (len(layer.points), 1))
    if layer.color.ndim == 2:
        return layer.color.clip(0, 1)
    color_scale = matplotlib.cm.ScalarMappable(cmap="viridis")
    colors = color_scale.to_rgba(np.ma.masked_invalid(layer.color))[:, :3]
    axes.figure.colorbar(color_scale, ax=axes, shrink=0.5, label=layer.name)
    return colors


def _draw_surfaces(axes: Any, layers: list[Layer]) -> np.ndarray:
    """Draw surface `layers` with flat, two-sided shading, and return their z-buffer."""
    corners = np.concatenate([_project(layer.points)[layer.faces] for layer in layers])
    corner_colors = np.concatenate([_compute_colors(axes, layer)[layer.faces] for layer in layers])
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals *= np.sign(normals[:, 2:]) / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
    brightness = _AMBIENT_LIGHT + 0.6 * (normals @ _LIGHT_DIRECTION).clip(0, 1)

    corners = _to_raster_coordinates(corners)
    face_buffer, z_buffer = rasterize_triangles(corners, _SURFACE_RESOLUTION)
    is_covered = face_buffer >= 0
    image = np.ones((*face_buffer.shape, 3), np.float32)
    image[is_covered] = interpolate_corner_values(corners, corner_colors * brightness[:, None, None], face_buffer)
    axes.imshow(image.clip(0, 1), origin="lower", extent=(-_AXIS_LIMIT, _AXIS_LIMIT) * 2, interpolation="hanning")
    return z_buffer


def _draw_points(axes: Any, layers: list[Layer], point_size: float, z_buffer: np.ndarray | None) -> None:
    """Draw the points of `layers` from back to front, except those behind the surface in `z_buffer`."""
    points = np.concatenate([_project(layer.points) for layer in layers])
    colors = np.concatenate([_compute_colors(axes, layer) for layer in layers])
    order = np.argsort(points[:, 2])
    if z_buffer is not None:
        raster_points = _to_raster_coordinates(points[order])
        columns, rows = np.rint(raster_points[:, :2]).astype(int).clip(0, _SURFACE_RESOLUTION - 1).T
        order = order[raster_points[:, 2] >= z_buffer[rows, columns] - point_size]
    opacities = 0.85 + 0.15 * points[order, 2:].clip(-1, 1)  # Distant points fade to white.
    faded_colors = colors[order] * opacities + 1 - opacities
    axes.scatter(*points[order, :2].T, c=faded_colors, s=(0.7 * point_size) ** 2, linewidths=0)


def _draw_heatmap(axes: Any, heatmap: Heatmap) -> None:
    if heatmap.values.ndim == 3:
        axes.imshow(heatmap.values, interpolation="nearest")
        axes.set_axis_off()
        return
    max_magnitude = np.abs(heatmap.values).max()
    is_signed = heatmap.values.min() < 0
    axes.imshow(
        heatmap.values,
        "RdBu_r" if is_signed else "Blues",
        vmin=-max_magnitude if is_signed else 0,
        vmax=max_magnitude,
        aspect="auto",
        interpolation="nearest",
    )
    axes.set(xlabel=heatmap.axes[0], ylabel=heatmap.axes[1])
    font_size = min(9, 260 / len(heatmap.values))
    if heatmap.rows:
        axes.set_yticks(range(len(heatmap.rows)), heatmap.rows, fontsize=font_size)
    if heatmap.columns:
        axes.set_xticks(range(len(heatmap.columns)), heatmap.columns, fontsize=font_size, rotation=90)


def _draw_line_plot(axes: Any, plot: LinePlot) -> None:
    for color, (name, y) in zip(PALETTE, plot.lines.items(), strict=False):
        axes.plot(plot.x, y, color=color, label=name)
    axes.set(xlabel=plot.x_name, ylim=(0, None))
    axes.legend(frameon=False)
