"""PLY, in ASCII or in binary of either byte order."""

from pointfold.io.ply.reader import read
from pointfold.io.ply.writer import write

__all__ = ["read", "write"]
