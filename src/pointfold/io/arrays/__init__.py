"""NPY, NPZ and HDF5: named arrays, one of which holds the points."""

from pointfold.io.arrays.organized import is_organized_frame
from pointfold.io.arrays.reader import STACK_FIELD, read
from pointfold.io.arrays.writer import write, write_npz

__all__ = ["STACK_FIELD", "is_organized_frame", "read", "write", "write_npz"]
