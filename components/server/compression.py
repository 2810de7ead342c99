"""Gzip compression of the page's 7 MB of scripts, which a whole class may fetch at once over one wireless network."""

import gzip
from threading import Lock

from cachetools import LRUCache, cached
from flask import Flask, Response, request

_MIN_SCRIPT_BYTES = 50_000
_MAX_CACHED_SCRIPTS = 32


def register_script_compression(server: Flask) -> None:
    """Make `server` compress the large scripts that it sends to other computers."""

    @server.after_request
    def compress_response(response: Response) -> Response:
        """Compress `response` if it is a large script and the client accepts gzip."""
        is_script = request.method == "GET" and response.status_code == 200 and request.path.endswith(".js")
        if not is_script or (response.content_length or 0) < _MIN_SCRIPT_BYTES:
            return response
        response.vary.add("Accept-Encoding")
        is_loopback = request.host.partition(":")[0] in ("127.0.0.1", "localhost")
        if request.accept_encodings["gzip"] and not is_loopback:  # on loopback, compression only adds latency
            response.direct_passthrough = False
            response.set_data(_compress_script(response.get_data()))
            response.content_encoding = "gzip"
        return response


@cached(LRUCache(_MAX_CACHED_SCRIPTS), lock=Lock())
def _compress_script(script: bytes) -> bytes:
    """Return `script` compressed with gzip."""
    return gzip.compress(script, compresslevel=6)
