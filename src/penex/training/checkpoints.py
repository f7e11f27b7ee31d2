"""A long fit's state on disk, so that an interruption costs a minute and not the fit."""

import json
import time
from pathlib import Path
from typing import Any

from torch import Tensor

from penex.storage import new_file


class Checkpoint:
    def __init__(self, path: Path, seconds_between: float = 60.0) -> None:
        self.path, self._seconds_between, self._saved = path, seconds_between, time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._saved >= self._seconds_between

    def save(self, facts: Any, tensors: dict[str, Tensor]) -> None:
        from safetensors.torch import save  # the estimator trains without it

        # Copies, because safetensors refuses tied weights.
        copies = {name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}
        self.path.parent.mkdir(exist_ok=True)
        with new_file(self.path) as file:
            file.write(save(copies, {"facts": json.dumps(facts)}))
        self._saved = time.monotonic()

    def load(self, tensors: bool = True) -> tuple[Any, dict[str, Tensor]] | None:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self.path, "pt") as file:
                names = file.keys() if tensors else []
                facts = json.loads(file.metadata()["facts"])
                return facts, {name: file.get_tensor(name).clone() for name in names}
        except (FileNotFoundError, SafetensorError):  # a damaged one is as good as none
            return None
