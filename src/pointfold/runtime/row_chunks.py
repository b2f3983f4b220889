"""Running a function on chunks of an array's rows, on all cores."""

from collections.abc import Callable

from pointfold.runtime.threads import run_cloud_kernel


def run_row_chunks(function: Callable[[int, int], object], row_count: int, chunk_size: int = 8192) -> None:
    """Call `function(start, stop)` once for each chunk of at most `chunk_size` of the `row_count` rows.

    The calls run on the kernel threads, in any order, so they must write to disjoint rows.
    """
    boundaries = [*range(0, row_count, chunk_size), row_count]

    def run_chunks(first_chunk: int, stop_chunk: int, *_: object) -> None:
        for chunk in range(first_chunk, stop_chunk):
            function(boundaries[chunk], boundaries[chunk + 1])

    run_cloud_kernel(run_chunks, range(row_count), boundaries)
