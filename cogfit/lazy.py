"""`functools.cached_property` without its lock.

Python 3.11 shares one lock among all instances of a class, so one session's long fit would block all the others.
"""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """A property that is stored on first access. Racing threads may each compute it, but all get the same value."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        """Wrap the method `compute`."""
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Value: ...
    def __get__(self, instance: object, owner: type | None = None) -> Value | Self:
        """Compute the value and store it in the dictionary of `instance`, where it shadows this descriptor."""
        if instance is None:
            return self
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
