"""Applies the jobs' scheduling and time limit to work done in a request's thread, such as an export."""

from flask import Flask, g, request

from cogfit.errors import ServiceError
from cogfit.execution.chunked_map import worker_pool_provider
from cogfit.execution.progress import progress_callback
from cogfit.execution.worker_pool import WorkerPool

from .scheduler import CooperativeScheduler, ScheduledTask


def register_request_scheduling(server: Flask, scheduler: CooperativeScheduler, pool: WorkerPool | None) -> None:
    """Run each POST request to `server` as a task of `scheduler`, with access to `pool`."""

    @server.before_request
    def start_task() -> None:
        """Start a task for a POST request, without queueing."""
        if request.method != "POST":
            return
        g.scheduled_task = task = ScheduledTask(scheduler)
        is_client_disconnected = request.environ.get("waitress.client_disconnected", lambda: False)

        def handle_checkpoint(*_: object) -> None:
            """Cancel the request if its client has disconnected, and otherwise throttle it."""
            if is_client_disconnected():
                raise ServiceError("The request was cancelled because the client disconnected.")
            task.throttle()

        task.start()
        progress_callback.set(handle_checkpoint)
        worker_pool_provider.set(lambda: pool)

    @server.teardown_request
    def finish_task(_: BaseException | None) -> None:
        """Finish the request's task, and reset the thread's context variables."""
        task = g.pop("scheduled_task", None)
        if task is not None:
            task.finish()
            progress_callback.set(None)
            worker_pool_provider.set(None)
