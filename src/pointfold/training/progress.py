"""Progress bars and log messages, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from pointfold.runtime.distributed import is_main_process

_LOG_INTERVAL_SECONDS = 15


class ProgressReporter:
    """Reports progress if `verbose` is set and this is the main process."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose and is_main_process()

    def log(self, message: str) -> None:
        """Print `message` on its own line."""
        if self.verbose:
            print(message, file=sys.stderr, flush=True)

    @contextmanager
    def progress_bar(self, title: str, initial_progress: float = 0) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes the fraction done. Where there is no terminal, it logs a line at intervals."""
        console = Console(stderr=True)
        if not (self.verbose and (console.is_terminal or console.is_jupyter)):
            yield self._create_progress_logger(title, initial_progress)
            return
        columns = TextColumn(title), BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("left")
        # Rich moves standard output to the bar's console, which must not happen to output that is piped.
        is_shared = sys.stdout.isatty()
        with Progress(
            *columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=is_shared
        ) as bar:
            task_id = bar.add_task(title, total=1)
            yield lambda progress: bar.update(task_id, completed=progress)

    def _create_progress_logger(self, title: str, initial_progress: float) -> Callable[[float], None]:
        start_time = log_time = time.monotonic()

        def log_progress(progress: float) -> None:
            nonlocal log_time
            now = time.monotonic()
            if now - log_time > _LOG_INTERVAL_SECONDS and initial_progress < progress < 1:
                log_time = now
                remaining_seconds = round((now - start_time) * (1 - progress) / (progress - initial_progress))
                self.log(f"{title}: {progress:.0%}, {remaining_seconds // 60}:{remaining_seconds % 60:02} left")

        return log_progress
