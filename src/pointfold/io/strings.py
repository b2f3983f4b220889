"""Text fields, in memory proportional to their content."""

from collections.abc import Sequence

import numpy as np

_MAX_FIXED_WIDTH = 32


def to_text_array(texts: Sequence[str]) -> np.ndarray:
    """Return `texts` as an (N,) array: of fixed width if all are short, and otherwise of Python strings.

    A fixed-width array pads every element to the longest, so one long value would multiply its size.
    """
    is_short = max(map(len, texts), default=0) <= _MAX_FIXED_WIDTH
    return np.array(texts, str if is_short else object)


def decode_texts(values: np.ndarray) -> list[str] | None:
    """Return the elements of `values` as a flat list of strings, or None if they are arrays or other objects.

    Bytes are decoded as UTF-8. An invalid byte becomes an escape such as `\\xfc`, so distinct values stay distinct.
    """
    texts = []
    for value in values.ravel().tolist():
        if isinstance(value, bytes):
            texts.append(value.decode(errors="backslashreplace"))
        elif isinstance(value, np.ndarray | list | tuple | dict):
            return None
        else:
            texts.append(str(value))
    return texts
