"""TRL's `SFTTrainer`, which never calls cross-entropy.

It calls the model with `fused_lm_head=True` for each token's log-probability, and sums those. Here
the model runs its ordinary forward pass instead, and that sum comes out as the model's own loss.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from penex.hf.deferred import resolve, rows_of
from penex.hf.replacement import Call, ReplaceCrossEntropy

_ROWS_AT_A_TIME = 128


def is_sft(trainer: object) -> bool:
    module = sys.modules.get("trl.trainer.sft_trainer")  # TRL is optional, and slow to import
    return module is not None and isinstance(trainer, module.SFTTrainer)


@contextmanager
def through_cross_entropy(model: nn.Module) -> Iterator[None]:
    """In this context `model` answers `fused_lm_head=True` by way of `F.cross_entropy`."""
    fields: dict[str, Tensor] = {}
    asked = False

    def before(module: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        nonlocal asked
        asked = kwargs.pop("fused_lm_head", False)
        return args, kwargs

    def observe(call: Call) -> Tensor:
        loss = call.cross_entropy()
        if asked:
            mask = call.target != call.ignore_index
            fields.update(_token_metrics(call, mask), log_probs=-loss * mask, label_mask=mask)
        return loss

    def after(module: nn.Module, args: Any, outputs: Any) -> Any:
        if not asked:
            return outputs
        from trl.trainer.utils import FusedCausalLMOutput

        return FusedCausalLMOutput(loss=outputs.loss, aux_loss=outputs.get("aux_loss"), **fields)

    with (
        model.register_forward_pre_hook(before, with_kwargs=True),
        model.register_forward_hook(after),
        ReplaceCrossEntropy(observe),
    ):
        yield


def _token_metrics(call: Call, mask: Tensor) -> dict[str, Tensor]:
    """What TRL logs as `entropy` and `mean_token_accuracy`, without holding all the logits."""
    source = resolve(call.input)
    entropy, is_top1 = torch.zeros_like(mask, dtype=torch.float32), torch.zeros_like(mask)
    with torch.no_grad():
        for rows in mask.nonzero().squeeze(1).split(_ROWS_AT_A_TIME):
            logits = rows_of(source, rows).float()
            entropy[rows] = torch.special.entr(logits.softmax(1)).sum(1)
            is_top1[rows] = logits.argmax(1) == call.target[rows]
    return {"entropy": entropy, "is_top1": is_top1}
