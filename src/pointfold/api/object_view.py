"""`pf.view` of the result of `pf.find_objects`."""

from itertools import cycle

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.inference.instances.results import DetectedObject, Objects
from pointfold.inference.instances.sample import create_frame
from pointfold.visualization.figures import GRAY, PALETTE, Box, Figure, Layer, ScatterPlot, Table, View
from pointfold.visualization.layers import DisplaySample

_MAX_LABELED_COUNT = 30
_MARGIN = 0.2  # of the extent of all objects
_MAX_BOX_COUNT = 2000
_BACKGROUND_COLOR = "#c9ced6"


def view_objects(objects: Objects, color: str | None = None) -> View:
    """Return a plot of `objects` with their boxes and surroundings, colored by object or by the field `color`."""
    cloud = objects.cloud
    frame = create_frame(objects[0].rotation[2]) if objects else np.eye(3)
    fields = cloud.fields if color else {}
    points = cloud.usable_points @ frame.T
    if objects:  # A table or a floor would otherwise fill the plot.
        object_points = points[objects.instance_ids > 0]
        low = object_points.min(0)
        high = object_points.max(0)
        margin = _MARGIN * (high - low).max()
        points[((points < low - margin) | (points > high + margin)).any(1)] = np.nan
    sample = DisplaySample.from_cloud(Cloud(points, fields, path=cloud.path), "+z")
    palette = [entry for entry in PALETTE if entry != GRAY]
    if color:
        layers = sample.color_by_field(color)
    else:
        instance_ids = objects.instance_ids[sample.row_indices]
        color_indices = np.where(instance_ids > 0, (instance_ids - 1) % len(palette), len(palette))
        colors = [*palette, _BACKGROUND_COLOR]
        layers = [Layer(sample.points[color_indices == index], colors[index]) for index in np.unique(color_indices)]

    unit_lengths = np.array(cloud.unit_lengths or (1.0, 1.0, 1.0))
    boxes = []
    for item, box_color in zip(objects[:_MAX_BOX_COUNT], cycle(palette)):
        size = item.size / np.linalg.norm(item.rotation / unit_lengths, axis=1)
        label = f"{item.id} {_format_label(item)}".strip() if len(objects) <= _MAX_LABELED_COUNT else ""
        box = Box(frame @ (item.center * unit_lengths), size, item.rotation @ frame.T, label, box_color)
        boxes.append(sample.transform_box(box))
    figures: list[Figure] = [ScatterPlot(f"{len(objects):,} object{'s' * (len(objects) != 1)}", layers, boxes)]
    if objects:
        rows = [
            (item.id, _format_label(item), f"{item.point_count:,}", " × ".join(f"{side:.3g}" for side in item.size))
            for item in objects[:_MAX_LABELED_COUNT]
        ]
        figures.append(Table("The largest objects", [("id", "class", "points", "size"), *rows]))
    note = f"{len(cloud):,} points; {len(sample.points):,} points and {len(boxes):,} boxes shown."
    return View(cloud.path.name if cloud.path else "Point cloud", note, [("", figures)], cloud.path)


def _format_label(item: DetectedObject) -> str:
    text = "" if item.label is None else str(item.label)
    if item.confidence is not None:
        text += f" {item.confidence:.0%}"
    return f"{text} (unknown)" if item.unknown else text
