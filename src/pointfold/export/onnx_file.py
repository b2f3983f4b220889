"""Export of a model as one ONNX file of standard operators, from raw points to probabilities and novelty."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from pointfold.core.cloud import format_label
from pointfold.core.errors import PointfoldError, import_optional
from pointfold.export.graph import ExportGraph
from pointfold.export.parity import check_parity
from pointfold.inference.predictor import check_up_axis
from pointfold.io.atomic import atomic_write, check_replaceable
from pointfold.models.metadata import ModelMetadata
from pointfold.models.model import Model
from pointfold.models.specs import MODEL_SPECS
from pointfold.transforms.features import count_feature_channels, order_feature_names

_EXAMPLE_POINT_COUNT = 64  # The length of the cloud that is traced. The graph accepts any length.


def export_onnx(model: Model, path: Path, up: str | None, overwrite: bool = False) -> None:
    """Write `model` as an ONNX file, if ONNX Runtime reproduces `predict` with it.

    Args:
        model: A model whose spec is `exportable`.
        path: The output file, with the suffix .onnx.
        up: The up axis of the graph's input, "auto" to estimate it in the graph, or None for the model's default.
        overwrite: Whether an existing file that is not an earlier export may be replaced.
    """
    metadata = model.metadata
    if not metadata.spec.exportable:
        exportable_names = ", ".join(name for name, spec in MODEL_SPECS.items() if spec.exportable)
        raise PointfoldError(f"the model {metadata.settings.model} cannot be exported. These can: {exportable_names}.")
    if path.suffix.lower() != ".onnx":
        raise PointfoldError(f"the output must be a .onnx file, not {path}")
    check_replaceable(path, _is_earlier_export, overwrite)
    check_up_axis(metadata, up)
    up = metadata.resolve_up_axis(up)
    onnxruntime = import_optional("onnxruntime", "ONNX export")
    with atomic_write(path) as temporary_path:
        onnx_model = _trace_graph(ExportGraph(model, up))
        properties = {name: json.dumps(value) for name, value in _build_properties(metadata, up).items()}
        onnx.helper.set_model_props(onnx_model, properties)
        temporary_path.write_bytes(onnx_model.SerializeToString())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(temporary_path, options, providers=["CPUExecutionProvider"])
        check_parity(session, model, up)


def _is_earlier_export(path: Path) -> bool:
    try:
        onnx_model = onnx.load(path, "protobuf", load_external_data=False)
    except (DecodeError, OSError):
        return False
    return {"labels", "features", "up"} <= {entry.key for entry in onnx_model.metadata_props}


def _trace_graph(graph: ExportGraph) -> onnx.ModelProto:
    inputs = {"points": torch.zeros(_EXAMPLE_POINT_COUNT, 3)}
    channel_count = count_feature_channels(graph.metadata.settings.features)
    if channel_count:
        inputs["features"] = torch.zeros(_EXAMPLE_POINT_COUNT, channel_count)
    point_count = torch.export.Dim("N")
    with _suppress_warnings(), torch.no_grad():
        program = torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["probabilities", "novelty"],
            dynamic_shapes=[{0: point_count} for _ in inputs],
            optimize=False,
            verbose=False,
        )
        assert program is not None
        onnxscript.optimizer.fold_constants(program.model)
        onnxscript.optimizer.remove_unused_nodes(program.model)
    onnx_model: onnx.ModelProto = program.model_proto
    _clear_metadata(onnx_model.graph)
    return onnx_model


def _clear_metadata(graph: onnx.GraphProto) -> None:
    """Remove the exporter's stack traces, which have this machine's file paths, from `graph` and its branches."""
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        item.ClearField("metadata_props")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _clear_metadata(attribute.g)


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """The exporter warns about operators and packages that the graph does not use."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)


def _build_properties(metadata: ModelMetadata, up: str) -> dict[str, Any]:
    """Return the ONNX model's metadata, which names its input channels and output columns."""
    class_names = [format_label(name) for name in metadata.classes]
    properties: dict[str, Any] = {
        "labels": class_names,
        "up": up,
        "features": order_feature_names(metadata.settings.features),
    }
    if metadata.parts:
        properties["labels"] = [part.name for part in metadata.parts]
        properties["categories"] = [class_names[part.category] for part in metadata.parts]
        properties["ids"] = [part.label for part in metadata.parts]
    return properties
