"""The JSON description and the binary buffers of a glTF 2.0 or GLB file."""

import base64
import json
import re
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pointfold.core.errors import ReadError
from pointfold.io.columns import check_not_truncated

_COMPRESSION_EXTENSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}
_SUPPORTED_EXTENSIONS = {"KHR_mesh_quantization", "EXT_mesh_gpu_instancing", "KHR_node_visibility"}
# These change appearance or metadata, or translate the whole scene (CESIUM_RTC). None changes a shape.
_IGNORED_EXTENSIONS = re.compile(
    r"[A-Z0-9]+_(materials|texture|lights|techniques?|animation|audio|xmp)(_\w+)?|CESIUM_RTC"
)
_GLB_HEADER = struct.Struct("<4sII")  # magic, version, byte count
_CHUNK_HEADER = struct.Struct("<I4s")  # byte count, chunk type


class Document:
    """A glTF file whose buffers are loaded on first use.

    `description` is the parsed JSON, and `byte_count` is the size of the file at `path`.
    """

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        chunks = _split_glb_chunks(content) if content.startswith(b"glTF") else {b"JSON": memoryview(content)}
        self.path = path
        self.byte_count = len(content)
        self.description: dict[str, Any] = json.loads(str(chunks[b"JSON"], "utf-8-sig", "backslashreplace"))
        self._binary_chunk = chunks.get(b"BIN\0")
        self._buffers: dict[int, memoryview] = {}
        _check_version(str(self.description.get("asset", {}).get("version", "2.0")))
        _check_required_extensions(self.description.get("extensionsRequired", []))

    def get_item(self, collection: str, index: int) -> dict[str, Any]:
        """Return entry `index` of the top-level array `collection`, such as "nodes"."""
        items = self.description.get(collection, [])
        if not isinstance(index, int) or not 0 <= index < len(items):
            raise ReadError(f"the file refers to {collection}[{index!r}], but has {len(items):,} {collection}")
        item: dict[str, Any] = items[index]
        return item

    def read_buffer_view(self, index: int) -> memoryview:
        """Return the bytes of buffer view `index`, without copying them."""
        buffer_view = self.get_item("bufferViews", index)
        buffer_index = buffer_view["buffer"]
        if buffer_index not in self._buffers:
            self._buffers[buffer_index] = self._read_buffer(buffer_index)
        buffer = self._buffers[buffer_index]
        start = buffer_view.get("byteOffset", 0)
        end = start + buffer_view["byteLength"]
        if not 0 <= start <= end:
            raise ReadError(f"bufferViews[{index}] has a negative byteOffset or byteLength")
        check_not_truncated(end, len(buffer), f"bytes in buffers[{buffer_index}]")
        return buffer[start:end]

    def _read_buffer(self, index: int) -> memoryview:
        buffer = self.get_item("buffers", index)
        uri = buffer.get("uri")
        if uri is None:
            if index != 0 or self._binary_chunk is None:
                raise ReadError(f"buffers[{index}] has neither a uri nor a GLB binary chunk")
            return self._binary_chunk
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(unquote(uri.partition(",")[2])))
        buffer_path = self._resolve_buffer_path(uri)
        with buffer_path.open("rb") as file:
            return memoryview(file.read(min(buffer["byteLength"], buffer_path.stat().st_size)))

    def _resolve_buffer_path(self, uri: str) -> Path:
        """Return the regular file that `uri` names, which must be in or below the document's directory."""
        relative_path = unquote(uri).replace("\\", "/")
        # The two differ where the document is a symbolic link, as in a content-addressed dataset cache.
        directories = self.path.parent.resolve(), self.path.resolve().parent
        # A scheme, a drive or a root is rejected unresolved: on Windows, resolving //host/name connects to the host.
        if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:|/", relative_path):
            buffer_path = (self.path.parent / relative_path).resolve()
            if any(buffer_path.is_relative_to(directory) for directory in directories):
                if not buffer_path.is_file():
                    raise ReadError(f"its buffer file {relative_path!r} is missing. Put it beside the glTF file.")
                return buffer_path
        raise ReadError(
            f"its buffer {uri[:200]!r} is not a relative path within the file's directory. "
            "Put the buffer beside the glTF file and correct the uri, or export a GLB file."
        )


def _split_glb_chunks(content: bytes) -> dict[bytes, memoryview]:
    """Return the first chunk of each type in a GLB container."""
    check_not_truncated(_GLB_HEADER.size + _CHUNK_HEADER.size, len(content), "bytes")
    _, version, byte_count = _GLB_HEADER.unpack_from(content)
    _check_version(str(version))
    check_not_truncated(byte_count, len(content), "bytes")
    chunks: dict[bytes, memoryview] = {}
    offset = _GLB_HEADER.size
    while offset + _CHUNK_HEADER.size <= byte_count:
        chunk_size, chunk_type = _CHUNK_HEADER.unpack_from(content, offset)
        start = offset + _CHUNK_HEADER.size
        offset = start + chunk_size
        check_not_truncated(offset, len(content), "bytes")
        chunks.setdefault(chunk_type, memoryview(content)[start:offset])
    if b"JSON" not in chunks:
        raise ReadError("the GLB container has no JSON chunk")
    return chunks


def _check_version(version: str) -> None:
    if version.partition(".")[0] != "2":
        raise ReadError(f"glTF version {version[:20]!r} is not supported. Convert the file to glTF 2.0.")


def _check_required_extensions(extensions: list[str]) -> None:
    for extension in extensions:
        if extension in _COMPRESSION_EXTENSIONS:
            raise ReadError(f"its meshes are compressed with {extension}. Export it without compression.")
        if extension not in _SUPPORTED_EXTENSIONS and not _IGNORED_EXTENSIONS.fullmatch(extension):
            raise ReadError(f"it requires the unsupported glTF extension {extension[:100]!r}. Export it without that.")
