"""Where tasks run: local threads or processes, a dask scheduler, or a batch queue."""

import importlib
import multiprocessing
import os
import shlex
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import dask
import dask.system
import xarray as xr
from dask.callbacks import Callback
from threadpoolctl import threadpool_limits

from gridcast.errors import GridcastError, require
from gridcast.grid.tiles import task
from gridcast.progress import progress
from gridcast.study.schema import Cluster

_CONNECT_SECONDS = 20
_TASKS_A_WORKER = 2
_MOST_AT_ONCE = 16
_UNSAFE_LIBRARIES = threading.Lock()

T = TypeVar("T")


class LostWorkerError(OSError):
    """A local worker process died."""


def batch_cluster(cluster: Cluster, **options: Any) -> Any:
    """A dask-jobqueue cluster, with one single-threaded worker to a core, and no jobs yet."""
    jobqueue = require("dask_jobqueue", "cluster", "A [cluster] section")
    kind = {"slurm": jobqueue.SLURMCluster, "pbs": jobqueue.PBSCluster}[cluster.kind]
    try:
        return kind(
            name="gridcast",
            job_name="gridcast",
            cores=cluster.cores,
            processes=cluster.cores,
            memory=cluster.memory,
            walltime=shlex.quote(cluster.walltime),
            queue=cluster.queue and shlex.quote(cluster.queue),
            account=cluster.account and shlex.quote(cluster.account),
            interface=cluster.interface,
            job_extra_directives=list(cluster.directives),
            job_script_prologue=list(cluster.prologue),
            **options,
        )
    except (ValueError, RuntimeError) as error:
        raise GridcastError(f"[cluster] cannot be used: {error}. Correct it.") from error


def _client() -> Any:
    """The dask client in use, such as one made in a notebook."""
    if dask.config.get("scheduler", None) != "dask.distributed":
        return None
    return sys.modules["distributed"].get_client()


@contextmanager
def parallel(
    workers: int | None = None, scheduler: str | None = None, cluster: Cluster | None = None
) -> Iterator[None]:
    """Run dask work on `scheduler`, on `workers` local processes, on an existing client, on the
    batch queue `cluster`, or else on a thread for each core: the first of these that is given.
    """
    if workers is not None and workers < 1:
        raise GridcastError(f"{workers} workers cannot do the job. Ask for 1 or more.")
    with ExitStack() as stack:
        # The matrices are small: BLAS's own threads would only fight the workers for the cores.
        stack.enter_context(threadpool_limits(1))
        # Where numbagg happens to be installed, it would compile for seconds at each first sum.
        stack.enter_context(xr.set_options(use_numbagg=False))
        if scheduler or (cluster and not workers and not _client()):
            stack.enter_context(_connected(scheduler, cluster))
        elif workers and workers > 1:
            stack.enter_context(_processes(workers))
        elif workers or not _client():
            count = workers or dask.system.CPU_COUNT
            stack.enter_context(dask.config.set(scheduler="threads", num_workers=count))
        yield


@contextmanager
def _processes(count: int) -> Iterator[None]:
    """Processes that open no port, and need no `if __name__` guard in the caller's script."""
    import loky

    # Forking spares each worker its imports, but is safe only from a process with one thread.
    if sys.platform == "linux" and threading.active_count() == 1:
        start = multiprocessing.get_context("fork")
    else:
        start = None
    pool = loky.ProcessPoolExecutor(count, context=start, initializer=_start_worker)
    pool.submit(int)  # starts them now, before this process opens or locks any file
    try:
        with dask.config.set(scheduler=pool, num_workers=count, chunksize=1):
            yield
    except loky.BrokenProcessPool as error:
        raise LostWorkerError(
            "A worker was killed, perhaps for lack of memory. Run again, with fewer workers if "
            "need be: finished work is kept."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker() -> None:
    parent = os.getppid()

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, once
    # loky would take the libraries that a worker imports later for a leak, and replace it.
    sys.modules["loky.process_executor"].__dict__["_MAX_MEMORY_LEAK_SIZE"] = sys.maxsize
    threadpool_limits(1)
    xr.set_options(use_numbagg=False)


@contextmanager
def _connected(scheduler: str | None, cluster: Cluster | None) -> Iterator[None]:
    import distributed  # slow to import, and most runs are local

    with ExitStack() as stack:
        address: Any = scheduler
        if cluster and not scheduler:
            address = stack.enter_context(batch_cluster(cluster))
            address.scale(jobs=cluster.jobs)
        try:
            client = stack.enter_context(distributed.Client(address, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise GridcastError(
                f"No dask scheduler answers at {scheduler}. Check the address, which looks like "
                "tcp://host:8786, or leave it out to run on this machine."
            ) from error
        if not client.nthreads():
            with progress("Waiting for a worker", 1):
                client.wait_for_workers(1)
        yield


def _computed(tasks: Sequence[Any], advance: Callable[[], None]) -> Sequence[Any]:
    if client := _client():
        futures = client.compute(list(tasks))
        for future in sys.modules["distributed"].as_completed(futures):
            if future.status == "error":
                break
            advance()
        return client.gather(futures)
    keys = {one.key for one in tasks}
    with Callback(posttask=lambda key, *_: advance() if key in keys else None):
        return dask.compute(*tasks, optimize_graph=False)


def preload(*modules: str) -> None:
    """Have the local processes, if there are any, import what they will need while they wait."""
    if isinstance(pool := dask.config.get("scheduler", None), Executor):
        for _ in range(dask.config.get("num_workers")):
            pool.submit(_imported, modules)


def _imported(modules: tuple[str, ...]) -> None:
    for module in modules:
        importlib.import_module(module)


def alone(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that no other thread may run beside it, as with HDF5 and matplotlib."""
    with _UNSAFE_LIBRARIES:
        return function(*arguments)


def map_each(function: Callable[[Any], T], items: Iterable[Any]) -> Sequence[T]:
    """`map` on the workers."""
    return _computed([task(function, item) for item in items], lambda: None)


def map_alone(function: Callable[[Any], T], items: Iterable[Any]) -> Sequence[T]:
    return map_each(partial(alone, function), items)


def compute_all(tasks: Sequence[Any], label: str) -> Sequence[Any]:
    """The results of delayed tasks, in order. They should be small."""
    with progress(label, len(tasks)) as advance:
        return _computed(tasks, advance)


def compute_each(tasks: Sequence[Any], label: str) -> Generator[Any, None, None]:
    """The results of delayed tasks, in order, with about two of each worker's in memory.

    No task runs in this process while the caller has a result, so the caller may use libraries
    that are not thread-safe, such as HDF5.
    """
    client, pool = _client(), dask.config.get("scheduler", None)
    workers = sum(client.nthreads().values()) if client else dask.config.get("num_workers", 1)
    size = min(_TASKS_A_WORKER * max(workers, 1), _MOST_AT_ONCE)
    with progress(label, len(tasks)) as advance:
        if not client and not isinstance(pool, Executor):
            for start in range(0, len(tasks), size):
                yield from _computed(tasks[start : start + size], advance)
            return
        futures = map(client.compute if client else partial(pool.submit, _in_worker), tasks)
        running = deque(islice(futures, size))
        while running:
            result = running.popleft().result()
            running.extend(islice(futures, 1))
            advance()
            yield result


def _in_worker(delayed: Any) -> Any:
    return delayed.compute(scheduler="synchronous")
