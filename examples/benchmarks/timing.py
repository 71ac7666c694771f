"""Time and memory, as the benchmarks measure them."""

import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Row(NamedTuple):
    """One row of the speed table. `target` is the least ratio of the peer's time to ours."""

    work: str
    peer: str
    peer_seconds: float
    our_seconds: float
    target: float


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the least CPU time that `work` takes, and its answer."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        answer = work()
        times.append(time.process_time() - start)
    return min(times), answer


def peak_gigabytes() -> float:
    """Return the most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9
