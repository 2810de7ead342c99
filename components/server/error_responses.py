"""Converts server-side exceptions to messages that the page can show."""

import errno
import logging
from http import HTTPStatus

from flask import Flask
from werkzeug.exceptions import InternalServerError, RequestEntityTooLarge

from cogfit.errors import ServiceError

_JsonResponse = tuple[dict[str, object], int]


def convert_to_service_error(error: BaseException) -> ServiceError:
    """Return a new `ServiceError` that describes `error` to the user. Any other type of `error` is also logged."""
    if isinstance(error, ServiceError):
        return ServiceError(str(error), error.is_transient)
    logging.getLogger(__name__).error("cogfit could not finish a request", exc_info=error)
    return _describe_unexpected_error(error)


def _describe_unexpected_error(error: BaseException | None) -> ServiceError:
    """Choose a fixed message by the type of `error`, whose text could reveal a path or source code."""
    if isinstance(error, MemoryError):
        return ServiceError("The server ran out of memory. Try fewer rows, or a smaller job.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return ServiceError("The server's disk is full. Free some space, or tell its administrator.")
    return ServiceError(
        "cogfit had an internal error, which is in the server's log. Change a setting, or open another tab."
    )


def _build_error_response(error: ServiceError, status: HTTPStatus) -> _JsonResponse:
    """Build the JSON body that the page's scripts read, with the HTTP `status`."""
    return {"error": str(error), "passing": error.is_transient}, status


def register_error_handlers(server: Flask) -> None:
    """Make `server` answer service errors, unhandled exceptions and oversized requests with JSON."""

    @server.errorhandler(ServiceError)
    def handle_service_error(error: ServiceError) -> _JsonResponse:
        """Respond with the message of `error`."""
        return _build_error_response(error, HTTPStatus.SERVICE_UNAVAILABLE)

    @server.errorhandler(InternalServerError)
    def handle_internal_error(error: InternalServerError) -> _JsonResponse:
        """Respond with a fixed message. Flask has already logged the exception."""
        service_error = _describe_unexpected_error(error.original_exception)
        return _build_error_response(service_error, HTTPStatus.INTERNAL_SERVER_ERROR)

    @server.errorhandler(RequestEntityTooLarge)
    def handle_oversized_request(_: RequestEntityTooLarge) -> _JsonResponse:
        """Respond that the request body exceeds the size limit."""
        service_error = ServiceError("That is more than the server accepts in one request.")
        return _build_error_response(service_error, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
