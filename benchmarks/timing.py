"""CPU timing shared by the benchmarks."""

import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits


def cpu_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several runs. BLAS gets one thread, so spinning is not counted."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            job()
            times.append(time.process_time() - start)
    return min(times)
