"""PENEX for a stream of batches, however small."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from penex.loss.dense.functional import is_shared, penex_loss
from penex.loss.head.layer import Layer
from penex.loss.head.linear import linear_penex_loss
from penex.loss.rule import Normalizer

# Sharing a normaliser keeps its effect down to this many rows, and has none at one.
MIN_ROWS = 8
# Whether rows share is judged from this many logits at most, which spares a language model a pass.
_SAMPLE_ELEMENTS = 1 << 20


@dataclass
class CarriedLoss:
    """The mean loss of a batch, which the latest earlier rows top up to `MIN_ROWS`.

    Carrying rows, rather than a running normaliser, leaves every decision to `penex_loss`: the new
    rows get the gradient that they would have in the larger batch, and "auto" guards it as usual.
    """

    alpha: float
    normalizer: Normalizer
    recent: tuple[Tensor, Tensor] | None = None  # logits and targets, newest first
    shared: list[Tensor] = field(default_factory=list)  # for each batch, under "auto"

    def __call__(
        self,
        logits: Tensor | Layer,
        target: Tensor,
        weight: Tensor | None,
        ignore_index: int,
        label_smoothing: float,
    ) -> Tensor:
        live = (target != ignore_index).nonzero().squeeze(1)
        own_rows = len(live)
        if 0 < own_rows < MIN_ROWS and self.normalizer in ("auto", "batch"):
            logits, target = self._top_up(_rows(logits, live), target[live])
            live = torch.arange(len(target), device=target.device)
        if own_rows:
            self._remember(logits, target, live)
        loss = _loss(
            logits,
            target,
            weight=weight,
            alpha=self.alpha,
            normalizer=self.normalizer,
            ignore_index=ignore_index,
            label_smoothing=label_smoothing,
        )
        if len(live) == own_rows:
            return loss
        # The same value, with the gradient of a mean over the batch's own rows.
        return loss.detach().lerp(loss, len(live) / own_rows)

    def _top_up(self, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        if self.recent is None or self.recent[0].shape[1] != logits.shape[1]:
            return logits, target  # multiple choice can change the number of classes
        old_logits, old_target = (old[: MIN_ROWS - len(target)] for old in self.recent)
        return torch.cat([logits, old_logits.to(logits)]), torch.cat(
            [target, old_target.to(target)]
        )

    def _remember(self, logits: Tensor | Layer, target: Tensor, live: Tensor) -> None:
        classes = len(logits.weight) if isinstance(logits, Layer) else logits.shape[1]
        affordable = max(2 * MIN_ROWS, _SAMPLE_ELEMENTS // classes)
        sample = live[:: 1 + len(live) // affordable]
        logits, target = _rows(logits, sample).detach(), target[sample]
        self.recent = logits[:MIN_ROWS], target[:MIN_ROWS]
        if self.normalizer == "auto":
            self.shared.append(is_shared(logits, target, alpha=self.alpha))


def _rows(logits: Tensor | Layer, rows: Tensor) -> Tensor:
    if isinstance(logits, Layer):
        return logits.logits(rows).float()  # as models do before their loss
    return logits[rows]


def _loss(logits: Tensor | Layer, target: Tensor, **options: Any) -> Tensor:
    if isinstance(logits, Tensor):
        return penex_loss(logits, target, **options)
    input, weight, bias, softcap = logits
    return linear_penex_loss(input, weight, target, linear_bias=bias, softcap=softcap, **options)
