"""The data model of a PLY file: elements, whose properties are scalars or lists."""

from dataclasses import dataclass

import numpy as np

from pointfold.io.polygons import RaggedArray
from pointfold.io.precision import cast_if_exact

Element = dict[str, np.ndarray | RaggedArray]  # each property's values, for all records


@dataclass(frozen=True)
class Property:
    """A property, as the header declares it."""

    name: str
    dtype: np.dtype
    count_dtype: np.dtype | None  # the type of a list's length; None for a scalar

    @property
    def min_size(self) -> int:
        """The fewest bytes that it takes in a binary record."""
        return (self.count_dtype or self.dtype).itemsize


@dataclass(frozen=True)
class ElementDeclaration:
    """An element, as the header declares it."""

    record_count: int
    properties: list[Property]


def build_element(properties: list[Property], values: list[np.ndarray], list_lengths: list[list[int]]) -> Element:
    """Return an element from each property's concatenated `values` and, for a list, its length in each record."""
    element: Element = {}
    for declaration, column, lengths in zip(properties, values, list_lengths, strict=True):
        if declaration.count_dtype:
            counts = cast_if_exact(np.array(lengths, np.int64), declaration.count_dtype)
            element[declaration.name] = RaggedArray(counts, column)
        else:
            element[declaration.name] = column
    return element


def get_scalar_properties(element: Element) -> dict[str, np.ndarray]:
    """Return the properties of `element` that are not lists."""
    return {name: column for name, column in element.items() if not isinstance(column, RaggedArray)}


def get_record_count(element: Element) -> int:
    """Return the number of records in `element`."""
    column = next(iter(element.values()), ())
    return len(column.counts if isinstance(column, RaggedArray) else column)


def get_vertex_indices(element: Element) -> RaggedArray | None:
    """Return the list of vertex indices of a `face` or `tristrips` element, or None if it has none."""
    column = element.get("vertex_indices", element.get("vertex_index"))
    return column if isinstance(column, RaggedArray) else None
