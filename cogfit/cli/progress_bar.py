"""The execution context of a command: a process pool, and a progress bar when standard error is a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from typing import Any

from ..errors import InputError, ServiceError
from ..execution.progress import progress_callback

# A command that finishes within this time shows no bar.
DISPLAY_DELAY_SECONDS = 1.0


@contextmanager
def run_with_progress() -> Iterator[None]:
    """Run the body on all CPU cores, and display its progress.

    Raises:
        InputError: The worker pool or cluster raised a `ServiceError`.
    """
    from ..execution import parallel

    try:
        with parallel(), _display_progress():
            yield
    except ServiceError as error:
        raise InputError(str(error)) from error


@contextmanager
def _display_progress() -> Iterator[None]:
    """Send the body's progress reports to a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    with closing(_ProgressBar()) as bar, redirect_stdout(_BarClearingStream(bar, sys.stdout)):
        token = progress_callback.set(bar.update_progress)
        try:
            yield
        finally:
            progress_callback.reset(token)


class _ProgressBar:
    """A tqdm bar that appears after an initial delay, and restarts for each new task."""

    def __init__(self) -> None:
        """Start the delay timer without displaying anything."""
        self._start_time = time.monotonic()
        self._task = "Fitting"
        self._fraction: float | None = None
        self._tqdm_bar: Any = None

    def update_progress(self, task: str | None, fraction: float | None) -> None:
        """Display the completed `fraction` of `task`, or the elapsed time if `fraction` is None.

        If `task` is None, only refresh the display.
        """
        if task is not None:
            if task != self._task or (fraction is None) != (self._fraction is None):
                self.close()
            self._task, self._fraction = task, fraction
        if self._tqdm_bar is None:
            if time.monotonic() - self._start_time < DISPLAY_DELAY_SECONDS:
                return
            from tqdm import tqdm

            bar_format = "{desc}… {elapsed}" if self._fraction is None else "{l_bar}{bar}| {remaining} left"
            self._tqdm_bar = tqdm(
                desc=self._task,
                total=1,
                initial=self._fraction or 0,
                bar_format=bar_format,
                leave=False,
                miniters=0,
                smoothing=0,
            )
        self._tqdm_bar.update((self._fraction or 0) - self._tqdm_bar.n)

    def close(self) -> None:
        """Erase the bar. The next update displays a new one."""
        if self._tqdm_bar is not None:
            self._tqdm_bar.close()
            self._tqdm_bar = None


class _BarClearingStream:
    """A proxy for standard output that erases the progress bar before each write."""

    def __init__(self, bar: _ProgressBar, stream: Any) -> None:
        """Wrap `stream`, which shares a terminal with `bar`."""
        self._bar, self._stream = bar, stream

    def write(self, text: str) -> int:
        """Erase the bar, then write `text` and return its length."""
        self._bar.close()
        return self._stream.write(text)

    def flush(self) -> None:
        """Flush the wrapped stream."""
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        """Delegate any other attribute to the wrapped stream."""
        return getattr(self._stream, name)
