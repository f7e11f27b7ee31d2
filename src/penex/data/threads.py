"""Parsers and decoders release the interpreter lock, so threads are enough to use several cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], most: int = 8
) -> Iterator[Result]:
    """`map`, working only a few items ahead so that memory stays bounded."""
    workers = min(os.cpu_count() or 1, most)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
