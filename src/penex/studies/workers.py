"""Where tasks run: in processes on this machine, or on a Dask cluster."""

import logging
import math
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import loky

from penex.errors import InputError, needs_extra
from penex.studies.cache import read_features
from penex.studies.options import Computing
from penex.studies.store import Record
from penex.studies.tasks import Task

_MOST_WORKERS = 8
_TICK_SECONDS = 30
# Or the GNU C library hands memory back after every step, and page faults cost a tenth of the time.
_KEEP_MEMORY = {
    "GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={32 << 20}"
    f":glibc.malloc.trim_threshold={256 << 20}"
}


class LocalWorkers:
    def __init__(self, options: Computing, features: Path, alone: bool) -> None:
        """A task that runs `alone`, on a GPU or a large network, gets every core."""
        cores = loky.cpu_count()
        self.count = options.workers or (1 if alone else min(cores, _MOST_WORKERS))
        threads = max(1, cores // self.count) if alone else 1
        self._arguments = features.absolute(), options.device, threads

    def run(
        self, tasks: Sequence[Task], deadline: float | None, tick: Callable[[], None]
    ) -> Iterator[tuple[int, Record]]:
        """Each task's position and record, as they finish. What misses the deadline is dropped.

        `tick` is called whenever one finishes, and now and then in between.
        """
        pool = loky.get_reusable_executor(
            self.count,
            timeout=30,
            initializer=_follow_parent,
            initargs=(os.getpid(),),
            env=_KEEP_MEMORY,
        )
        pending = [pool.submit(task.run, *self._arguments) for task in tasks]
        try:
            yield from _finished(pending, deadline, tick)
        except futures.BrokenExecutor:
            raise InputError(
                "A worker died, most likely for lack of memory; run again with fewer --workers."
            ) from None
        finally:
            if not all(future.done() for future in pending):
                pool.shutdown(kill_workers=True)


class ClusterWorkers:
    def __init__(self, client: Any, options: Computing, features: Path) -> None:
        if not client.nthreads():
            logging.getLogger("penex").warning("Waiting for a worker to join the cluster.")
        self.count = max(1, len(client.nthreads()))
        self._pool, self._device = client.get_executor(pure=False), options.device
        # As a task's result, unlike scattered data, it outlives the worker that holds it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._features = client.submit(_identity, read_features(features), pure=False)

    def run(
        self, tasks: Sequence[Task], deadline: float | None, tick: Callable[[], None]
    ) -> Iterator[tuple[int, Record]]:
        from distributed import KilledWorker

        pending = [self._pool.submit(task.run, self._features, self._device, 1) for task in tasks]
        try:
            yield from _finished(pending, deadline, tick)
        except (KilledWorker, futures.CancelledError):
            raise InputError(
                "The cluster lost its scheduler, or one fit killed several workers, most likely "
                "for lack of memory; see to that, and the same command carries on."
            ) from None
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at `address`, or None without one."""
    if address is None:
        yield None
        return
    with needs_extra("cluster", "--scheduler"):
        from distributed import Client
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}; check --scheduler.") from None
    with client:
        yield client


def _finished(
    pending: list["futures.Future[Record]"], deadline: float | None, tick: Callable[[], None]
) -> Iterator[tuple[int, Record]]:
    places = {future: place for place, future in enumerate(pending)}
    while places:
        left = math.inf if deadline is None else max(0, deadline - time.monotonic())
        done, _ = futures.wait(places, min(left, _TICK_SECONDS), futures.FIRST_COMPLETED)
        for future in sorted(done, key=places.__getitem__):
            yield places.pop(future), future.result()
        tick()
        if not left:
            return


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # on Windows a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()


def _identity(features: Any) -> Any:
    return features
