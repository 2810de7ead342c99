"""Serializes functions and data for other processes, and runs tasks there with results identical to a local run."""

import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from importlib import import_module
from threading import Lock
from typing import Any

import cloudpickle
from threadpoolctl import ThreadpoolController

# Pickling a nested function that is decorated with `@np.errstate` also pickles these globals of NumPy.
_ERRSTATE_GLOBAL_NAMES = ("_extobj_contextvar", "_Unspecified")

_blas_lock = Lock()
_blas_limit_stack = ExitStack()
_blas_limit_count = 0


class SerializationError(Exception):
    """A value cannot be transferred to another process, for example because it holds an open file."""


class _ConstantPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles cogfit's module constants by name, so that they keep their identity in another process."""

    def __init__(self, file: io.BytesIO) -> None:
        """Create a pickler that writes to `file`, and index the loaded modules' constants."""
        super().__init__(file)
        self._constants_by_id = _index_constants(len(sys.modules))

    def reducer_override(self, value: Any) -> Any:
        """Reduce a module constant to an import by name, and leave any other `value` to cloudpickle."""
        entry = self._constants_by_id.get(id(value))
        if entry is None:
            return super().reducer_override(value)
        module_name, name, _ = entry
        return _import_constant, (module_name, name)


@lru_cache(maxsize=1)
def _index_constants(module_count: int) -> dict[int, tuple[str, str, Any]]:
    """Map the `id` of each loaded constant to its module name, name and value.

    `module_count` is only the cache key. Holding each value prevents another object from reusing its `id`.
    """
    return {
        id(value): (module_name, name, value)
        for module_name, module in sys.modules.copy().items()
        if module_name.startswith(("cogfit.", "numpy._core._ufunc_config"))
        for name, value in vars(module).copy().items()
        if name.isupper() or name in _ERRSTATE_GLOBAL_NAMES
    }


def _import_constant(module_name: str, name: str) -> Any:
    """Return the attribute `name` of the module `module_name`."""
    return getattr(import_module(module_name), name)


def serialize(value: Any) -> bytes:
    """Pickle `value`, which may contain closures. Raises `SerializationError` if that is impossible."""
    buffer = io.BytesIO()
    try:
        _ConstantPickler(buffer).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise SerializationError(str(error)) from error
    return buffer.getvalue()


def deserialize(payload: bytes) -> Any:
    """Unpickle `payload`. Raises `SerializationError` if it refers to a name that this process cannot import."""
    try:
        return pickle.loads(payload)
    except (ImportError, AttributeError) as error:
        raise SerializationError(str(error)) from error


def run_serialized_task(serialized_function: bytes, serialized_chunks: bytes) -> bytes:
    """Apply a function to a list of chunks in a worker process, and return the serialized list of results."""
    function = deserialize(serialized_function)
    with limit_blas_threads():
        return serialize([function(chunk) for chunk in deserialize(serialized_chunks)])


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread inside this block, since its summation order depends on the thread count.

    The limit applies to the whole process, so it is reference-counted, and the last block to exit removes it.
    """
    global _blas_limit_count
    with _blas_lock:
        if _blas_limit_count == 0:
            _blas_limit_stack.enter_context(_get_threadpool_controller().limit(limits=1, user_api="blas"))
        _blas_limit_count += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limit_count -= 1
            if _blas_limit_count == 0:
                _blas_limit_stack.close()


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Return the controller of the native thread pools, including that of NumPy's BLAS."""
    import_module("numpy")  # the controller detects only libraries that are already loaded
    return ThreadpoolController()
