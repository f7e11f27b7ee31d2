"""Where networks run."""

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
