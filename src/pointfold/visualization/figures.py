"""The description of a view. Every string here is plain text, which each renderer escapes."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.io import PathLike
from pointfold.io.atomic import atomic_write, check_no_overwrite, check_replaceable
from pointfold.visualization.output_marker import is_view_output

PALETTE = "#2b7bba #f08c1e #3aa655 #d6404e #8e6bbf #17b3c1 #e377c2 #8c5a45 #b5b82a #1f3f7a #a8d08d #ffb3a1".split()
GRAY = "#b4bac2"
RED = "#d6404e"
TEXT_COLOR = "#1d2430"

# The corners of the unit cube, and polylines that cover each edge once. Index 8 is the NaN row that ends a polyline.
_CUBE_CORNERS = np.array([(x, y, z) for z in (-0.5, 0.5) for y in (-0.5, 0.5) for x in (-0.5, 0.5)] + [(np.nan,) * 3])
_CUBE_PATH = [0, 1, 3, 2, 0, 4, 5, 7, 6, 4, 8, 1, 5, 8, 2, 6, 8, 3, 7, 8]


@dataclass(frozen=True)
class Layer:
    """Points, polylines or a surface.

    Attributes:
        points: (N, 3) coordinates in the plot's frame.
        color: One "#rrggbb" color, (N,) values on a color scale, or (N, 3) RGB values in [0, 1].
        name: The legend entry, or the title of the color scale.
        lines: Whether to join consecutive points. A NaN row separates two polylines.
        faces: (F, 3) row indices into `points`, to draw a shaded surface.
    """

    points: np.ndarray
    color: str | np.ndarray
    name: str = ""
    lines: bool = False
    faces: np.ndarray | None = None


@dataclass(frozen=True)
class Box:
    """An oriented box in the plot's frame. `DisplaySample.transform_box` converts from a cloud's frame.

    Attributes:
        center: (3,) coordinates.
        size: (3,) full edge lengths along the box's axes.
        rotation: (3, 3) matrix whose rows are the box's unit axes.
        label: Text drawn above the box.
        color: The "#rrggbb" color of the edges.
    """

    center: np.ndarray
    size: np.ndarray
    rotation: np.ndarray
    label: str = ""
    color: str = TEXT_COLOR

    def compute_outline(self) -> np.ndarray:
        """Return the twelve edges as (20, 3) polylines, each followed by a NaN row."""
        return np.asarray(self.center + (_CUBE_CORNERS[_CUBE_PATH] * self.size) @ self.rotation)


@dataclass(frozen=True)
class ScatterPlot:
    """A 3D plot of `layers` in the unit ball with z up, and of labeled `boxes`."""

    title: str
    layers: Sequence[Layer]
    boxes: Sequence[Box] = ()

    def compute_point_size(self) -> float:
        """Return the diameter of a point in pixels, for a plot that is about 600 pixels high."""
        point_count = sum(len(layer.points) for layer in self.layers if not layer.lines and layer.faces is None)
        return float(np.clip(170 / max(point_count, 1) ** 0.5, 1.3, 6))

    def merge_box_outlines(self) -> list[Layer]:
        """Return the edges of all boxes, as one line layer for each color."""
        outlines_by_color: dict[str, list[np.ndarray]] = {}
        for box in self.boxes:
            outlines_by_color.setdefault(box.color, []).append(box.compute_outline())
        return [Layer(np.concatenate(outlines), color, lines=True) for color, outlines in outlines_by_color.items()]


@dataclass(frozen=True)
class Heatmap:
    """A matrix or an image.

    Attributes:
        title: The heading.
        values: (H, W) values on a color scale that is white at zero, or (H, W, 3) RGB values in [0, 1].
        rows: H tick labels, or none.
        columns: W tick labels, or none.
        axes: The titles of the x and y axes.
    """

    title: str
    values: np.ndarray
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    axes: tuple[str, str] = ("", "")


@dataclass(frozen=True)
class LinePlot:
    """Curves over the values `x`, on an axis titled `x_name`. `lines` maps each curve's name to its y values."""

    title: str
    x: Sequence[float]
    x_name: str
    lines: dict[str, Sequence[float]]


@dataclass(frozen=True)
class Table:
    """A table whose first entry of `rows` is the header."""

    title: str
    rows: Sequence[Sequence[object]]


Figure = ScatterPlot | Heatmap | LinePlot | Table


@dataclass(frozen=True, repr=False)
class View:
    """Figures that display in a notebook, and that save as one offline HTML file or as a PNG.

    Attributes:
        title: The main heading.
        note: A line of text under the title.
        sections: Pairs of a heading, which may be "", and its figures.
        source: The input file, which `save` does not replace.
    """

    title: str
    note: str
    sections: Sequence[tuple[str, Sequence[Figure]]]
    source: Path | None = None

    def html(self) -> str:
        """Return the view as a self-contained HTML document."""
        from pointfold.visualization.html import render_html

        return render_html(self)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the view atomically to `path`, which ends in .html, .htm or .png.

        An existing file is replaced only if it is an earlier view or report, or if `overwrite` is true.
        """
        path = check_view_path(path, overwrite)
        check_no_overwrite([path], [self.source] if self.source else [], overwrite)
        with atomic_write(path) as temporary_path:
            if path.suffix.lower() == ".png":
                from pointfold.visualization.png import write_png

                write_png(self, temporary_path)
            else:
                temporary_path.write_text(self.html(), "utf-8", "replace")

    def _repr_html_(self) -> str:
        style = "width:100%;height:760px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'

    def __repr__(self) -> str:
        return f"View({self.title!r})"


def check_view_path(path: PathLike, overwrite: bool = False) -> Path:
    """Return `path` as a `Path`, or raise a `PointfoldError` if a view or report must not be written there.

    The suffix must be .html, .htm or .png. Unless `overwrite` is true, an existing file must be an earlier output.
    """
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm", ".png"):
        raise PointfoldError(f"cannot write {path}. Use .html or .png.")
    check_replaceable(path, is_view_output, overwrite)
    return path
