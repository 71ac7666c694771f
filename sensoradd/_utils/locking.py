"""A lock for objects that threads share, and that must still be copied and pickled."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Lock:
    """Holds a re-entrant lock. A copy of it, or a pickled one, holds a new and free lock."""

    def __init__(self) -> None:
        self.held = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


def synchronized(method: _Method) -> _Method:
    """Make a method wait for its object's `_lock`, which is a `Lock`."""

    @wraps(method)
    def locked(self: Any, *args: Any, **kwargs: Any) -> Any:
        with self._lock.held:
            return method(self, *args, **kwargs)

    return cast(_Method, locked)
