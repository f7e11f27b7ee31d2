"""The trainers: PENEX in training, log loss in evaluation."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers.trainer_utils import EvalLoopOutput

from penex.errors import InputError
from penex.hf.carried import CarriedLoss
from penex.hf.deferred import DeferredLogits, deferring
from penex.hf.replacement import Call, ReplaceCrossEntropy, unsupported
from penex.loss.head.layer import is_plain_linear
from penex.loss.rule import Normalizer, check_options


class Trainer(transformers.Trainer):
    """`transformers.Trainer`, with `penex_loss` in place of the model's cross-entropy.

    Takes the same arguments, and `alpha` and `normalizer` as `penex_loss` does. The logs gain
    `penex_shared`, the fraction of batches in which "auto" shared the normaliser. `eval_loss` is
    the log loss per target. The model is not changed, and is saved and loaded as usual.

    A language model trains through `linear_penex_loss` where it can, unless `fused` is False.
    """

    def __init__(
        self,
        *args: Any,
        alpha: float = 0.1,
        normalizer: Normalizer = "auto",
        fused: bool = True,
        **kwargs: Any,
    ) -> None:
        check_options(alpha, normalizer)
        super().__init__(*args, **kwargs)
        if self.compute_loss_func is not None:
            raise InputError("PENEX is the loss, so compute_loss_func cannot be used: remove it")
        if max(self.args.n_gpu, self.get_cp_size(), self.get_sp_size()) > 1:
            raise InputError(
                "PENEX needs each batch whole on one device: launch one process for each GPU with "
                "torchrun, without context or sequence parallelism"
            )
        # The base class then hands the model its labels and averages over micro-batches, which is
        # right for auxiliary losses. `compute_loss` weighs PENEX by each micro-batch's targets.
        self.label_smoother = None
        self.model_accepts_loss_kwargs = self.loss_is_scaled_for_ga = False
        self._penex = CarriedLoss(alpha, normalizer)
        self._fused = fused
        self._mean_counts: Tensor | None = None
        self._log_loss_and_count = torch.zeros(2, device=self.args.device)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], None]:
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        if self.state.global_step == 0:
            self._penex = CarriedLoss(self._penex.alpha, self._penex.normalizer)
        if batches:
            counts = torch.stack([_counts(_labels(batch)) for batch in batches]).mean(0).to(device)
            across = self.args.average_tokens_across_devices
            self._mean_counts = self.accelerator.reduce(counts, "mean") if across else counts
        return batches, None

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        if not model.training:
            return super().compute_loss(model, inputs, return_outputs)
        labels = _labels(inputs)

        def penex(call: Call) -> Tensor:
            smoothing = self.args.label_smoothing_factor or call.label_smoothing
            logits, target, weight, ignore_index, _ = call
            source = logits.resolve() if isinstance(logits, DeferredLogits) else logits
            loss = self._penex(source, target, weight, ignore_index, smoothing)
            return loss * self._relative_size(labels, target).to(loss)

        fusing = nullcontext() if return_outputs else self._fusing(model)
        with fusing, ReplaceCrossEntropy(penex) as replaced:
            result = super().compute_loss(model, inputs, return_outputs)
        if replaced.calls != 1:
            raise unsupported(f"this model computes {replaced.calls}")
        return result

    def _fusing(self, model: nn.Module) -> AbstractContextManager[None]:
        """Defers the output layer, unless its weight may be freed or its module does more."""
        sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        if not self._fused or sharded or self.args.torch_compile:
            return nullcontext()
        model = self.accelerator.unwrap_model(model)
        layer: Any = getattr(model, "get_output_embeddings", lambda: None)()
        if not is_plain_linear(layer) or type(layer.weight) is not nn.Parameter:
            return nullcontext()
        return deferring(model, layer)

    def _relative_size(self, labels: Tensor, target: Tensor) -> Tensor:
        """This micro-batch's number of targets, over the mean for the step."""
        if self._mean_counts is None:
            return torch.ones(())
        shifted = not torch.equal(labels.flatten().to(target), target)
        return (_counts(labels) / self._mean_counts).nan_to_num()[int(shifted)]

    def prediction_step(self, *args: Any, **kwargs: Any) -> Any:
        def log_loss(call: Call) -> Tensor:
            logits, target, _, ignored, _ = call
            total = F.cross_entropy(logits.float(), target, ignore_index=ignored, reduction="sum")
            count = (target != ignored).sum()
            self._log_loss_and_count += torch.stack([total, count]).to(self.args.device)
            return total / count

        with ReplaceCrossEntropy(log_loss):
            return super().prediction_step(*args, **kwargs)

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        self._log_loss_and_count = torch.zeros(2, device=self.args.device)
        output = super().evaluation_loop(*args, **kwargs)
        total, count = self.accelerator.reduce(self._log_loss_and_count, "sum").tolist()
        if count and output.metrics is not None:
            output.metrics[kwargs.get("metric_key_prefix", "eval") + "_loss"] = total / count
        return output

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and self._penex.shared:
            logs["penex_shared"] = torch.stack(self._penex.shared).float().mean().item()
            self._penex.shared.clear()
        super().log(logs, start_time)

    # Like the random state, the carried rows are a process's own and decide what its run does next.
    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        if self._penex.recent is not None:
            logits, target = self._penex.recent
            path = self._rows_file(output_dir)
            path.parent.mkdir(exist_ok=True)
            save_file({"logits": logits.contiguous(), "target": target}, path)

    def _load_rng_state(self, checkpoint: str | None) -> None:
        super()._load_rng_state(checkpoint)
        saved = checkpoint and self._rows_file(checkpoint)
        rows = load_file(saved) if saved and saved.exists() else None
        self._penex.recent = (rows["logits"], rows["target"]) if rows else None

    def _rows_file(self, checkpoint: str) -> Path:
        # In a folder of its own, where nothing takes it for a shard of the model.
        return Path(checkpoint, "penex", f"rows-{self.args.process_index}.safetensors")


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):
    """`transformers.Seq2SeqTrainer`, changed as `penex.hf.Trainer` is."""


def _labels(batch: Mapping[str, Any]) -> Tensor:
    labels = batch.get("shift_labels", batch.get("labels"))
    if not isinstance(labels, Tensor):
        raise unsupported("the batch has no such tensor")
    return labels


def _counts(labels: Tensor) -> Tensor:
    """The number of targets if the model takes `labels` as they are, and if it shifts them."""
    live = labels != -100
    return torch.stack([live.sum(), (live[..., 1:] if live.ndim > 1 else live).sum()]).float()
