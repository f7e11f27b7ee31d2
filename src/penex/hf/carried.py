"""PENEX for a stream of batches, however small."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from penex.hf.deferred import resolve, rows_of
from penex.hf.replacement import Call
from penex.loss.dense.functional import is_shared, penex_loss
from penex.loss.head.layer import Layer
from penex.loss.head.linear import linear_penex_loss
from penex.loss.safeguards import most_rows

# Sharing a normaliser keeps its effect down to this many rows, and has none at one.
MIN_ROWS = 8
# Whether rows share is judged from this many logits at most, which spares a language model a pass.
_SAMPLE_ELEMENTS = 1 << 20


@dataclass
class CarriedLoss:
    """The loss of a batch, which the latest earlier rows top up to `MIN_ROWS`.

    Carrying rows, rather than a running normaliser, leaves every decision to `penex_loss`: the new
    rows get the gradient that they would have in the larger batch, and "auto" guards it as usual.
    A micro-batch may make several calls, as for several heads. Each `position` has its own rows.
    """

    options: dict[str, Any]  # of `penex_loss`
    recent: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)  # newest rows first
    shared: list[Tensor] = field(default_factory=list)  # for each batch, under "auto"

    def __call__(self, call: Call, position: int) -> Tensor:
        logits, target = resolve(call.input), call.target
        if target.is_floating_point():
            live = torch.arange(len(target), device=target.device)
        else:
            live = (target != call.ignore_index).nonzero().squeeze(1)
        if not len(live):
            return self._loss(logits, call)
        if len(live) >= MIN_ROWS or self.options["normalizer"] not in ("auto", "batch"):
            self._remember(logits, target, live, position)
            return self._loss(logits, call)

        logits, target = self._top_up(rows_of(logits, live), target[live], position)
        self._remember(logits, target, torch.arange(len(target), device=target.device), position)
        losses = self._loss(logits, call._replace(target=target, reduction="none"))[: len(live)]
        if call.reduction == "none":
            return losses.new_zeros(len(call.target)).index_copy(0, live, losses)
        if call.reduction == "sum":
            return losses.sum()
        if call.weight is None or target.is_floating_point():
            return losses.mean()
        total = call.weight[target[: len(live)].long()].sum()
        return losses.sum() / (total + (total == 0))

    def save(self, path: Path) -> None:
        tensors = {
            f"{name}{position or ''}": tensor.contiguous()
            for position, rows in self.recent.items()
            for name, tensor in zip(("logits", "target"), rows, strict=True)
        }
        if tensors:
            path.parent.mkdir(exist_ok=True)
            save_file(tensors, path)

    def load(self, path: Path) -> None:
        tensors = load_file(path) if path.exists() else {}
        suffixes = [name.removeprefix("logits") for name in tensors if name.startswith("logits")]
        self.recent = {
            int(suffix or 0): (tensors[f"logits{suffix}"], tensors[f"target{suffix}"])
            for suffix in suffixes
        }

    def _loss(self, logits: Tensor | Layer, call: Call) -> Tensor:
        options = self.options | call._asdict()
        del options["input"]
        if isinstance(logits, Layer) and not call.target.is_floating_point():
            input, weight, bias, softcap = logits
            return linear_penex_loss(input, weight, linear_bias=bias, softcap=softcap, **options)
        return penex_loss(logits.logits() if isinstance(logits, Layer) else logits, **options)

    def _top_up(self, logits: Tensor, target: Tensor, position: int) -> tuple[Tensor, Tensor]:
        if position not in self.recent:
            return logits, target
        old_logits, old_target = (old[: MIN_ROWS - len(target)] for old in self.recent[position])
        if (old_logits.shape[1], old_target.ndim) != (logits.shape[1], target.ndim):
            return logits, target  # multiple choice can change the number of classes
        logits = torch.cat([logits, old_logits.to(logits)])
        return logits, torch.cat([target, old_target.to(target)])

    def _remember(
        self, logits: Tensor | Layer, target: Tensor, live: Tensor, position: int
    ) -> None:
        classes = len(logits.weight) if isinstance(logits, Layer) else logits.shape[1]
        affordable = max(2 * MIN_ROWS, _SAMPLE_ELEMENTS // classes)
        sample = live[:: 1 + len(live) // affordable]
        logits, target = rows_of(logits, sample).detach(), target[sample].detach()
        self.recent[position] = logits[:MIN_ROWS], target[:MIN_ROWS]
        if self.options["normalizer"] == "auto":
            shared = is_shared(logits, target, strength=self.options["strength"])
            # The sample may be under the limit on rows while the whole batch is over it.
            self.shared.append(shared & (len(live) <= most_rows(classes)))
