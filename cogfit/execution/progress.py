"""Progress reports and cooperative cancellation for long computations."""

from collections.abc import Callable
from contextvars import ContextVar

# Receives the arguments of each `report_progress` call in the current context. It cancels the computation by raising.
progress_callback: ContextVar[Callable[[str | None, float | None], None] | None] = ContextVar(
    "progress_callback", default=None
)


def report_progress(description: str | None = None, fraction: float | None = None) -> None:
    """Mark a checkpoint, at which the current `progress_callback` may pause the computation, or cancel it by raising.

    Args:
        description: What is being computed, such as "Bootstrapping". None leaves the displayed progress unchanged.
        fraction: The completed fraction, from 0 to 1, or None if it is unknown.
    """
    callback = progress_callback.get()
    if callback is not None:
        callback(description, fraction)
