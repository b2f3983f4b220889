"""LZF decompression, for PCD. The packages that offer it need a compiler."""

import numpy as np

from pointfold.runtime.jit import jit_kernel


@jit_kernel
def decompress(compressed: np.ndarray, output: np.ndarray) -> int:
    """Decompress the uint8 array `compressed` into `output`. Returns the byte count, or -1 for a corrupt stream."""
    read_offset = 0
    write_offset = 0
    while read_offset < len(compressed):
        control = np.int64(compressed[read_offset])
        read_offset += 1
        if control < 32:  # a literal run
            length = control + 1
            if read_offset + length > len(compressed) or write_offset + length > len(output):
                return -1
            for i in range(length):
                output[write_offset + i] = compressed[read_offset + i]
            read_offset += length
        else:  # a back reference
            length = (control >> 5) + 2
            has_length_byte = control >> 5 == 7
            if read_offset + has_length_byte >= len(compressed):
                return -1
            if has_length_byte:
                length += compressed[read_offset]
                read_offset += 1
            source_offset = write_offset - ((control & 31) << 8) - compressed[read_offset] - 1
            read_offset += 1
            if source_offset < 0 or write_offset + length > len(output):
                return -1
            for i in range(length):
                output[write_offset + i] = output[source_offset + i]
        write_offset += length
    return write_offset
