"""Where work runs: in processes on this machine, or on a Dask cluster."""

import logging
import math
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import loky

from penex.errors import InputError, needs_extra
from penex.learners.base import Context, Learner
from penex.learners.tasks import Features
from penex.options import Computing
from penex.runs.cache import read_features
from penex.training.devices import choose_device

# What to call, and the file of the features to call it with.
Call = tuple[Callable[[Features, Context], Any], Path]

_MOST_WORKERS = 8
_TICK_SECONDS = 30
_IDLE_SECONDS = 30
_ENVIRONMENT = {
    # Stop glibc from returning freed memory: the page faults cost a tenth of each step.
    "GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={32 << 20}"
    f":glibc.malloc.trim_threshold={256 << 20}",
    "OPENBLAS_NUM_THREADS": "1",  # each worker has one core for NumPy
    # loky would take a late import of torch for a memory leak, warn, and restart the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}


class LocalWorkers:
    # Ends idle workers. loky's own timeout can end one just as it is given work.
    _idle_timer: threading.Timer | None = None

    def __init__(self, options: Computing) -> None:
        self._options = options

    def count(self, learner: Learner) -> int:
        usual = 1 if self._runs_alone(learner) else min(loky.cpu_count(), _MOST_WORKERS)
        return self._options.workers or usual

    def run(
        self,
        learner: Learner,
        calls: Sequence[Call],
        deadline: float | None,
        tick: Callable[[], None],
    ) -> Iterator[tuple[int, Any]]:
        """Each call's position and result, as they finish. What misses the deadline is dropped.

        `tick` is called whenever one finishes, and now and then in between.
        """
        count = self.count(learner)
        threads = max(1, loky.cpu_count() // count) if self._runs_alone(learner) else 1
        context = Context(self._options.device, threads)
        if timer := LocalWorkers._idle_timer:
            timer.cancel()
            timer.join()
        pool = loky.get_reusable_executor(
            count, timeout=None, initializer=_follow, initargs=(os.getpid(),), env=_ENVIRONMENT
        )
        pending = [pool.submit(_call, call, path, context, Path.cwd()) for call, path in calls]
        try:
            yield from _finished(pending, deadline, tick)
        except futures.BrokenExecutor as error:
            raise InputError(
                "A worker process died. If memory ran out, pass fewer `workers`; "
                "the same command carries on."
            ) from error
        finally:
            if not all(future.done() for future in pending):
                pool.shutdown(kill_workers=True)
            timer = threading.Timer(_IDLE_SECONDS, pool.shutdown)
            timer.daemon = True
            timer.start()
            LocalWorkers._idle_timer = timer

    def _runs_alone(self, learner: Learner) -> bool:
        device = choose_device(self._options.device, learner.prefers_gpu)
        return learner.needs_all_cores or device != "cpu"


class ClusterWorkers:
    def __init__(self, client: Any, options: Computing) -> None:
        if not client.nthreads():
            logging.getLogger("penex").warning("Waiting for a worker to join the cluster.")
        self._client, self._context = client, Context(options.device, threads=1)
        self._sent: dict[Hashable, Any] = {}

    def count(self, learner: Learner) -> int:
        return max(1, len(self._client.nthreads()))

    def run(
        self,
        learner: Learner,
        calls: Sequence[Call],
        deadline: float | None,
        tick: Callable[[], None],
    ) -> Iterator[tuple[int, Any]]:
        from distributed import KilledWorker

        pool = self._client.get_executor(pure=False)
        context = self._send(
            learner.frontend, lambda: self._context._replace(baggage=learner.baggage())
        )
        pending = [
            pool.submit(call, self._send(path, partial(read_features, path)), context)
            for call, path in calls
        ]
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

    def _send(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """As a task's result, which unlike scattered data outlives the worker that has it."""
        if key not in self._sent:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent[key] = self._client.submit(_identity, make(), pure=False)
        return self._sent[key]


@contextmanager
def open_workers(options: Computing) -> Iterator[LocalWorkers | ClusterWorkers]:
    if (address := options.scheduler) is None:
        yield LocalWorkers(options)
        return
    with needs_extra("cluster", "`scheduler`"):
        from distributed import Client
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}; check `scheduler`.") from None
    with client:
        yield ClusterWorkers(client, options)


def _finished(
    pending: list["futures.Future[Any]"], deadline: float | None, tick: Callable[[], None]
) -> Iterator[tuple[int, Any]]:
    places = {future: place for place, future in enumerate(pending)}
    while places:
        left = math.inf if deadline is None else max(0, deadline - time.monotonic())
        done, _ = futures.wait(places, min(left, _TICK_SECONDS), futures.FIRST_COMPLETED)
        for future in sorted(done, key=places.__getitem__):
            yield places.pop(future), future.result()
        tick()
        if not left:
            return


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent process, and end when it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # on Windows a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()


def _call(
    call: Callable[[Features, Context], Any], features: Path, context: Context, folder: Path
) -> Any:
    os.chdir(folder)  # a worker outlives its run, and the next may start somewhere else
    return call(read_features(features), context)


def _identity(value: Any) -> Any:
    return value
