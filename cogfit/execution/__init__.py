"""Runs the independent chunks of a job in this process, in a process pool or on a Dask cluster."""

from .chunked_map import map_chunks, parallel

__all__ = ["map_chunks", "parallel"]
