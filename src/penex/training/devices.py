"""Where networks run."""

import torch

from penex.errors import InputError


def choose_device(name: str | None, small: bool = False) -> torch.device:
    """The named device, or else any GPU. `small` networks spread over CPU cores instead."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return torch.device("cpu") if small or accelerator is None else accelerator
    try:
        probe = torch.empty(1, device=name)
        probe.cpu()  # fails on a device that holds no data, such as "meta"
    except (RuntimeError, AssertionError, ImportError):
        found = "cpu" if accelerator is None else f"cpu and {accelerator}"
        raise InputError(f"--device {name} is not available; this machine has {found}.") from None
    return probe.device
