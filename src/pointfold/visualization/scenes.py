"""A scene as plots: a sample of its rows, colored by class, and a map of its errors."""

from collections.abc import Mapping

import numpy as np

from pointfold.core.scene_classes import ASPRS_NAMES
from pointfold.visualization.figures import GRAY, PALETTE, RED, Heatmap, Layer

UNLABELED_COLOR = "#dfe2e6"
_ASPRS_COLORS = {
    1: "#9aa0a8",
    2: "#b5894f",
    3: "#a6d96a",
    4: "#5cb85c",
    5: "#2a8a3c",
    6: "#d9482b",
    7: "#e040c0",
    9: "#2f7fe0",
    10: "#6b4226",
    11: "#4a4f57",
    13: "#f2e55c",
    14: "#f2c300",
    15: "#f08c1e",
    16: "#c9a400",
    17: "#8e6bbf",
    18: "#ff7ad9",
}
_COLORS_BY_NAME = {ASPRS_NAMES[code]: color for code, color in _ASPRS_COLORS.items()}
# The names of `aerial` and SemanticKITTI that mean the same.
_COLORS_BY_NAME |= {
    name: _ASPRS_COLORS[code] for name, code in {"other": 1, "terrain": 2, "vegetation": 5, "road": 11}.items()
}
_MAP_SIZE = 200  # The most pixels along a side of an error map.
_POINTS_PER_PIXEL = 6


class RowSampler:
    """Selects about `sample_size` of `row_count` rows at random, chunk by chunk, in the same way in every run."""

    def __init__(self, row_count: int, sample_size: int) -> None:
        generator = np.random.default_rng(0)
        self._rows = np.sort(generator.choice(row_count, min(sample_size, row_count), replace=False, shuffle=False))
        self._start = 0

    def select_rows(self, chunk_row_count: int) -> np.ndarray:
        """Return the indices, within the next chunk of `chunk_row_count` rows, of those in the sample."""
        first, stop = np.searchsorted(self._rows, [self._start, self._start + chunk_row_count])
        rows = self._rows[first:stop] - self._start
        self._start += chunk_row_count
        return np.asarray(rows)


def choose_class_colors(names: Mapping[int, str]) -> dict[int, str]:
    """Return a "#rrggbb" color for each code in `names`: the usual one for its name, or else one from the palette."""
    usual_colors = {
        code: _COLORS_BY_NAME[name.lower()] for code, name in names.items() if name.lower() in _COLORS_BY_NAME
    }
    other_codes = [code for code in names if code not in usual_colors]
    # With usual colors present, the palette's own green and red would be mistaken for them.
    palette = [color for color in PALETTE if not usual_colors or color not in (PALETTE[2], RED)]
    return usual_colors | {code: palette[index % len(palette)] for index, code in enumerate(other_codes)}


def format_class_name(code: int, name: str) -> str:
    """Return the legend entry of a class, such as "2 ground"."""
    return name if name == str(code) else f"{code} {name}"


def color_by_class(points: np.ndarray, codes: np.ndarray, names: Mapping[int, str]) -> list[Layer]:
    """Return a layer of the (N, 3) `points` for each class in `names` among the (N,) `codes`, and one for the rest."""
    colors = choose_class_colors(names)
    layers = [Layer(points[codes == code], colors[code], format_class_name(code, name)) for code, name in names.items()]
    layers.append(Layer(points[~np.isin(codes, list(names))], UNLABELED_COLOR, "no label"))
    return [layer for layer in layers if len(layer.points)]


def color_by_error(points: np.ndarray, true_codes: np.ndarray, predicted_codes: np.ndarray) -> list[Layer]:
    """Return layers of the (N, 3) `points` that are correct, incorrect, and not scored, which have the code -1."""
    is_scored = (true_codes >= 0) & (predicted_codes >= 0)
    is_correct = true_codes == predicted_codes
    layers = [
        Layer(points[is_scored & is_correct], GRAY, "correct"),
        Layer(points[is_scored & ~is_correct], RED, "incorrect"),
        Layer(points[~is_scored], UNLABELED_COLOR, "not scored"),
    ]
    return [layer for layer in layers if len(layer.points)]


def build_error_map(title: str, points: np.ndarray, is_incorrect: np.ndarray) -> Heatmap:
    """Return a view from above of the (N, 3) `points`: from gray to red by the fraction that `is_incorrect`."""
    positions = points[:, :2] - points[:, :2].min(0)
    size = int(np.clip(np.sqrt(len(points) / _POINTS_PER_PIXEL), 1, _MAP_SIZE))
    columns, rows = (positions * (size / max(positions.max(), 1e-9))).astype(np.intp).clip(max=size - 1).T
    shape = rows.max() + 1, columns.max() + 1
    pixels = np.ravel_multi_index((rows.max() - rows, columns), shape)
    counts = np.bincount(pixels, minlength=np.prod(shape))
    error_fractions = np.bincount(pixels, is_incorrect, len(counts)) / np.maximum(counts, 1)
    gray, red = (np.array(list(bytes.fromhex(color[1:]))) / 255 for color in (UNLABELED_COLOR, RED))
    image = gray + np.sqrt(error_fractions)[:, None] * (red - gray)
    image[counts == 0] = 1
    return Heatmap(title, image.reshape(*shape, 3))
