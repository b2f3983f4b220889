"""Changes to a header: new dimensions, a newer point format, and compression. Everything else keeps its bytes."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.io.las import extra_bytes
from pointfold.io.las.compression import build_laszip_payload
from pointfold.io.las.crs import GEOKEYS_KEY, WKT_KEY
from pointfold.io.las.dimensions import get_standard_dimensions, get_standard_length
from pointfold.io.las.extra_bytes import EXTRA_BYTES_KEY, MAX_DESCRIPTOR_COUNT, MAX_NAME_LENGTH
from pointfold.io.las.header import (
    BLOCK_LENGTHS,
    COMPRESSED_BIT,
    LASZIP_KEY,
    WKT_BIT,
    HeaderBlock,
    LasHeader,
    Vlr,
    build_vlr,
)
from pointfold.io.las.prediction_mark import MARK_DESCRIPTION, MARK_KEY, PredictionMark
from pointfold.io.las.wkt import GEODOUBLES_KEY, convert_geokeys_to_wkt

_EXTENDED_FORMATS = (6, 6, 7, 7, 9, 10)  # by legacy point format
_OVERLAP_CLASS = 12  # a flag in the extended formats
_SCAN_ANGLE_STEP = 0.006  # degrees
_INTERNAL_WAVEFORM_BIT = 0x02  # of global_encoding


def add_dimensions(header: LasHeader, dtypes: Mapping[str, np.dtype], descriptions: Mapping[str, str]) -> LasHeader:
    """Return `header` with an extra dimension for each name in `dtypes` that it lacks, and prepared to replace others.

    `descriptions` gives the description of a new dimension, by name.
    """
    layout = header.layout
    descriptors = list(layout.descriptors)
    new_names = [name for name in dtypes if name not in layout.dimensions]
    for name in dtypes.keys() - new_names:
        index = layout.dimensions[name].descriptor_index
        if index is not None:
            descriptors[index] = extra_bytes.clear_value_metadata(descriptors[index])
    if new_names:
        descriptors += extra_bytes.build_untyped_descriptors(layout.undescribed_length)
    for name in new_names:
        if not 0 < len(name.encode(errors="replace")) <= MAX_NAME_LENGTH:
            raise PointfoldError(f"a LAS field name must have 1 to {MAX_NAME_LENGTH} bytes, unlike {name!r}")
        descriptors.append(extra_bytes.build_descriptor(name, dtypes[name], descriptions.get(name, "")))
    if descriptors == layout.descriptors:
        return header
    record_length = header.record_length + sum(dtypes[name].itemsize for name in new_names)
    if len(descriptors) > MAX_DESCRIPTOR_COUNT or record_length > 0xFFFF:
        raise PointfoldError(
            f"LAS holds at most {MAX_DESCRIPTOR_COUNT} extra columns, and this cloud needs {len(descriptors)}. "
            "Write .npz or .ply instead."
        )

    # Most readers use only one Extra Bytes VLR, so several are merged into the first.
    first = (header.find_vlrs(EXTRA_BYTES_KEY) or [build_vlr(EXTRA_BYTES_KEY, b"", b"Extra Bytes")])[0]
    index = header.vlrs.index(first) if first in header.vlrs else len(header.vlrs)
    header = _remove_vlrs(header, lambda vlr: vlr.key == EXTRA_BYTES_KEY)
    header.vlrs.insert(index, first.replace_payload(b"".join(descriptors)))
    header.block.set_field("record_length", record_length)
    return header


def set_compression(header: LasHeader, is_compressed: bool) -> LasHeader:
    """Return `header` for newly written point records, without the COPC index and LASzip VLR of the old ones."""
    has_stale_laszip_vlr = header.is_compressed or is_compressed
    header = _remove_vlrs(header, lambda vlr: vlr.key[0] == b"copc" or (has_stale_laszip_vlr and vlr.key == LASZIP_KEY))
    header.block.set_field("point_format", header.point_format | (COMPRESSED_BIT if is_compressed else 0))
    if is_compressed:
        payload = build_laszip_payload(header.point_format, header.record_length)
        header.vlrs.append(build_vlr(LASZIP_KEY, payload, b"LASzip"))
    return header


def set_prediction_mark(header: LasHeader, mark: PredictionMark) -> LasHeader:
    """Return `header` with `mark` in place of any earlier one. It precedes the last VLR if that is LASzip's."""
    header = _remove_vlrs(header, lambda vlr: vlr.key == MARK_KEY)
    index = len(header.vlrs) - header.is_compressed
    header.vlrs.insert(index, build_vlr(MARK_KEY, mark.serialize(), MARK_DESCRIPTION))
    return header


def _remove_vlrs(header: LasHeader, predicate: Callable[[Vlr], bool]) -> LasHeader:
    """Return a modifiable copy of `header` without the VLRs and EVLRs that satisfy `predicate`."""
    return replace(
        header,
        block=HeaderBlock(header.block),
        vlrs=[vlr for vlr in header.vlrs if not predicate(vlr)],
        evlrs=[vlr for vlr in header.evlrs if not predicate(vlr)],
    )


def upgrade_header(header: LasHeader) -> LasHeader:
    """Return the LAS 1.4 header, with point format 6 to 10, that corresponds to one with point format 0 to 5."""
    old_block = header.block
    block = HeaderBlock(old_block[: old_block.standard_length].ljust(BLOCK_LENGTHS[4], b"\0"))
    block += old_block[old_block.standard_length :]
    if old_block.get_field("version") < (1, 4):
        block.set_field("version", 1, 4)
    point_format = _EXTENDED_FORMATS[header.point_format]
    extra_length = header.record_length - get_standard_length(header.point_format)
    block.set_field("block_length", len(block))
    block.set_field("point_format", point_format | (COMPRESSED_BIT if header.is_compressed else 0))
    block.set_field("record_length", get_standard_length(point_format) + extra_length)
    if not old_block.get_field("point_count"):
        block.set_field("point_count", header.point_count)
        block.set_field("return_counts", *old_block.get_field("legacy_return_counts"), *[0] * 10)
    block.set_field("legacy_point_count", 0)
    block.set_field("legacy_return_counts", *[0] * 5)
    encoding = block.get_field("global_encoding")
    if encoding & _INTERNAL_WAVEFORM_BIT and block.get_field("waveform_offset") and not header.evlrs:
        # LAS 1.4 counts the waveform record among the EVLRs.
        block.set_field("evlr_offset", block.get_field("waveform_offset"))
        block.set_field("evlr_count", 1)

    # The extended point formats declare their coordinate system as WKT.
    vlrs = list(header.vlrs)
    if header.find_vlrs(GEOKEYS_KEY) and not header.find_vlrs(WKT_KEY):
        wkt = convert_geokeys_to_wkt(header.get_payload(GEOKEYS_KEY), header.get_payload(GEODOUBLES_KEY))
        if wkt is None:
            message = (
                f"class codes above 31 need LAS point format {point_format}, whose readers may expect WKT. "
                "This file's coordinate system cannot be converted, and is kept as GeoTIFF keys only."
            )
            warnings.warn(message, PointfoldWarning, stacklevel=2)
            return replace(header, block=block)
        vlrs.append(build_vlr(WKT_KEY, wkt.encode() + b"\0", b"OGC WKT"))
    block.set_field("global_encoding", encoding | WKT_BIT)
    return replace(header, block=block, vlrs=vlrs)


def convert_records(source: np.ndarray, source_format: int, target: np.ndarray, target_format: int) -> None:
    """Copy the point records `source` into the zeroed records `target`, which are at least as long."""
    if source_format == target_format:
        target[:, : source.shape[1]] = source
        return
    target_dimensions = get_standard_dimensions(target_format)
    for name, dimension in get_standard_dimensions(source_format).items():
        values = dimension.decode(source)
        if name == "scan_angle_rank":
            name = "scan_angle"
            values = np.rint(values / _SCAN_ANGLE_STEP)
        elif name == "classification":
            target_dimensions["overlap"].encode(target, values == _OVERLAP_CLASS, "overlap")
        target_dimensions[name].encode(target, values, name)
    extra = source[:, get_standard_length(source_format) :]
    start = get_standard_length(target_format)
    target[:, start : start + extra.shape[1]] = extra
