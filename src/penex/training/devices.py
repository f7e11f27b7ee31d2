"""Where networks run."""

import getpass
import itertools
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from penex.errors import InputError


def choose_device(name: str | None, prefer_gpu: bool = True) -> str:
    """The named device, once checked; or else any GPU, if one is preferred."""
    if name == "cpu" or (name is None and not prefer_gpu):
        return "cpu"
    import torch  # not needed for a table's model

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return str(accelerator or "cpu")
    try:
        probe = torch.empty(1, device=name)
        probe.cpu()  # fails on a device that holds no data, such as "meta"
    except (RuntimeError, AssertionError, ImportError):
        found = "cpu" if accelerator is None else f"cpu and {accelerator}"
        raise InputError(f"`device` {name} is not available; this machine has {found}.") from None
    return str(probe.device)


def worker_device(name: str | None, prefer_gpu: bool) -> str:
    """As `choose_device`, but the workers of one machine take its GPUs in turn."""
    import torch

    device = choose_device(name, prefer_gpu)
    if name in (None, "cuda") and device.startswith("cuda") and torch.cuda.device_count() > 1:
        return f"cuda:{worker_number()[0] % torch.cuda.device_count()}"
    return device


@cache
def worker_number() -> tuple[int, Any]:
    """The lowest that no other live worker on this machine has, and the lock that keeps it."""
    from filelock import FileLock, Timeout

    for number in itertools.count():
        path = Path(tempfile.gettempdir(), f"penex-{getpass.getuser()}-worker-{number}.lock")
        with suppress(Timeout):
            (lock := FileLock(path, thread_local=False)).acquire(blocking=False)
            break
    return number, lock
