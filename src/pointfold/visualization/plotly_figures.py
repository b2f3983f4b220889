"""Figures as Plotly objects."""

from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from pointfold.visualization.figures import PALETTE, TEXT_COLOR, Box, Heatmap, Layer, LinePlot, ScatterPlot

_BASE_LAYOUT: dict[str, Any] = {
    "template": "none",
    "height": 600,
    "margin": dict.fromkeys("lrtb", 8),
    "font": {"family": "system-ui, sans-serif"},
    "legend": {"itemsizing": "constant", "x": 0, "y": 1, "bgcolor": "rgba(255,255,255,0.7)"},
}
_AXIS_LIMIT = 1.15
_CAMERA_POSITION = np.array([0.72, -0.95, 0.55])
_SURFACE_STYLE = {
    "flatshading": True,
    # With the default epsilon, small triangles have no normal and are drawn unlit.
    "lighting": {"ambient": 0.5, "diffuse": 0.6, "specular": 0.05, "fresnel": 0, "facenormalsepsilon": 0},
    "lightposition": {"x": -30, "y": 20, "z": 0},  # In clip coordinates: above and to the left of the camera.
}
# An index into 216 colors is far smaller and faster than a color string for each point.
_RGB_LEVEL_COUNT = 6
_RGB_COLORSCALE = [[i / 215, f"rgb({i // 36 * 51},{i // 6 % 6 * 51},{i % 6 * 51})"] for i in range(216)]


def build_plotly_figure(figure: ScatterPlot | Heatmap | LinePlot, is_thumbnail: bool) -> go.Figure:
    """Return `figure` for Plotly. With `is_thumbnail`, a scatter plot has half the usual height."""
    if isinstance(figure, ScatterPlot):
        return _build_scatter_plot(figure, is_thumbnail)
    if isinstance(figure, LinePlot):
        return _build_line_plot(figure)
    return _build_heatmap(figure)


def _escape_text(text: str) -> str:
    """Plotly interprets tags, and only the entities for &, < and >."""
    return escape(text, quote=False)


def _build_scatter_plot(plot: ScatterPlot, is_thumbnail: bool) -> go.Figure:
    point_size = plot.compute_point_size() * (0.55 if is_thumbnail else 0.8)
    traces = [_build_trace(layer, point_size, line_width=1.5) for layer in plot.layers]
    outlines = plot.merge_box_outlines()
    traces += [_build_trace(layer, point_size, line_width=3) for layer in outlines]
    # Plotly clips at the axis range, so it is widened for a box that protrudes from the unit ball.
    axis_limit = max([_AXIS_LIMIT, *(1.01 * float(np.nanmax(np.abs(layer.points))) for layer in outlines)])
    axis = {"visible": False, "range": [-axis_limit, axis_limit]}
    scene = {
        "xaxis": axis,
        "yaxis": axis,
        "zaxis": axis,
        "aspectmode": "cube",
        "camera": {"eye": _split_coordinates(_CAMERA_POSITION)},
        "annotations": [_build_box_label(box) for box in plot.boxes if box.label],
    }
    layout = {"scene": scene, "showlegend": True, "height": 300 if is_thumbnail else 600}
    return go.Figure(traces, _BASE_LAYOUT | layout)


def _build_box_label(box: Box) -> dict[str, Any]:
    return {
        "text": _escape_text(box.label),
        "x": box.center[0],
        "y": box.center[1],
        "z": np.nanmax(box.compute_outline()[:, 2]),
        "yanchor": "bottom",
        "yshift": 8,
        "showarrow": False,
        "font": {"size": 12, "color": TEXT_COLOR},
        "bgcolor": "rgba(255,255,255,0.7)",
    }


def _split_coordinates(points: np.ndarray) -> dict[str, Any]:
    return dict(zip("xyz", points.T, strict=True))


def _build_trace(layer: Layer, point_size: float, line_width: float) -> go.Scatter3d | go.Mesh3d:
    color = layer.color
    is_in_legend = isinstance(color, str) and bool(layer.name)
    trace = {
        **_split_coordinates(layer.points.astype(np.float32)),
        "name": _escape_text(layer.name),
        "showlegend": is_in_legend,
        "hoverinfo": "name" if is_in_legend else "skip",
    }
    color_scale = {
        "colorscale": "Viridis",
        "colorbar": {"title": _escape_text(layer.name), "thickness": 10, "len": 0.6},
    }
    if layer.lines:
        return go.Scatter3d(mode="lines", line={"color": color, "width": line_width}, **trace)

    if layer.faces is not None:
        trace |= dict(zip("ijk", layer.faces.astype(np.int32).T, strict=True))
        if isinstance(color, str):
            trace["color"] = color
        elif color.ndim == 2:
            digits = np.rint(255 * color.clip(0, 1)).astype(np.uint8).tobytes().hex(" ", 3)
            trace["vertexcolor"] = np.strings.add("#", digits.split())
        else:
            trace |= {"intensity": color, **color_scale}
        return go.Mesh3d(**trace, **_SURFACE_STYLE)

    marker: dict[str, Any] = {"size": point_size, "color": color}
    if not isinstance(color, str) and color.ndim == 2:
        levels = np.rint(color.clip(0, 1) * (_RGB_LEVEL_COUNT - 1)).astype(np.uint8)
        color_indices = levels @ np.array([_RGB_LEVEL_COUNT**2, _RGB_LEVEL_COUNT, 1], np.uint8)
        marker |= {"color": color_indices, "colorscale": _RGB_COLORSCALE, "cmin": 0, "cmax": len(_RGB_COLORSCALE) - 1}
    elif not isinstance(color, str):
        marker |= color_scale
    return go.Scatter3d(mode="markers", marker=marker, **trace)


def _build_line_plot(plot: LinePlot) -> go.Figure:
    traces = [go.Scatter(x=plot.x, y=y, name=_escape_text(name), mode="lines") for name, y in plot.lines.items()]
    layout = {
        "xaxis": {"title": _escape_text(plot.x_name), "automargin": True},
        "yaxis": {"automargin": True, "rangemode": "tozero"},
        "legend": {"x": 1, "y": 1, "xanchor": "right"},
        "colorway": PALETTE,
        "height": 320,
    }
    return go.Figure(traces, _BASE_LAYOUT | layout)


def _build_heatmap(heatmap: Heatmap) -> go.Figure:
    if heatmap.values.ndim == 3:
        image = go.Image(z=(255 * heatmap.values).astype(np.uint8), hoverinfo="skip")
        return go.Figure(image, _BASE_LAYOUT | {"xaxis": {"visible": False}, "yaxis": {"visible": False}})
    color_scale: dict[str, Any] = {"colorscale": [[0, "white"], [0.1, "#b9d6ec"], [1, "#14467a"]]}
    if heatmap.values.min() < 0:
        color_scale = {"colorscale": "RdBu_r", "zmid": 0}
    trace = go.Heatmap(
        z=heatmap.values.astype(np.float32),
        colorbar={"thickness": 10},
        hovertemplate="%{y}, %{x}: %{z:.3g}<extra></extra>",
        **color_scale,
    )
    x_title, y_title = heatmap.axes
    layout = {
        "xaxis": _build_heatmap_axis(x_title, list(heatmap.columns)),
        "yaxis": _build_heatmap_axis(y_title, list(heatmap.rows)) | {"autorange": "reversed"},
    }
    return go.Figure(trace, _BASE_LAYOUT | layout)


def _build_heatmap_axis(title: str, tick_labels: list[str]) -> dict[str, Any]:
    axis: dict[str, Any] = {
        "title": {"text": _escape_text(title), "standoff": 12},
        "automargin": True,
        "showgrid": False,
        "zeroline": False,
    }
    if tick_labels:
        axis["tickvals"] = list(range(len(tick_labels)))
        axis["ticktext"] = [_escape_text(label) for label in tick_labels]
        axis["tickfont"] = {"size": 10}
    return axis
