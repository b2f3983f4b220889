"""LAS, LAZ and COPC files, whole or in chunks.

Headers, variable-length records (VLRs) and point records stay raw bytes from reading to writing, so that whatever is
not changed is preserved exactly.
"""

from pointfold.io.las.reader import build_cloud, iter_chunks, iter_record_chunks, read, read_header
from pointfold.io.las.verification import is_unedited_prediction, read_prediction_digest
from pointfold.io.las.writer import open_rewriter, rewrite, split_into_records, write

__all__ = [
    "build_cloud",
    "is_unedited_prediction",
    "iter_chunks",
    "iter_record_chunks",
    "open_rewriter",
    "read",
    "read_header",
    "read_prediction_digest",
    "rewrite",
    "split_into_records",
    "write",
]
