"""The trainers: PENEX in training, log loss in evaluation."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.trainer_utils import EvalLoopOutput

from penex.errors import InputError
from penex.hf.accumulation import labels_of, mean_class_counts, relative_size
from penex.hf.carried import CarriedLoss
from penex.hf.deferred import DeferLayer, returning_only_loss
from penex.hf.replacement import Call, ReplaceCrossEntropy, depends_on_penex, visible_when_compiled
from penex.hf.sft import is_sft, through_cross_entropy
from penex.loss.head.layer import is_plain_linear
from penex.loss.rule import Normalizer, check_options


class Trainer(transformers.Trainer):
    """`transformers.Trainer`, with `penex_loss` in place of cross-entropy.

    Takes the same arguments, and `alpha`, `strength` and `normalizer` as `penex_loss` does. The
    logs gain `penex_shared`, the fraction of batches in which "auto" applied its penalty.
    `eval_loss` is the log loss per target. The model is unchanged, and saved and loaded as usual.

    A subclass's own `compute_loss` has its calls to cross-entropy replaced too. A step whose loss
    does not come from PENEX is an error.

    A language model trains through `linear_penex_loss` where it can, unless `fused` is False.
    """

    loss_is_scaled_for_ga: bool | None

    def __init__(
        self,
        *args: Any,
        alpha: float = 0.0,
        strength: float = 1.0,
        normalizer: Normalizer = "auto",
        fused: bool = True,
        **kwargs: Any,
    ) -> None:
        options: dict[str, Any] = {"alpha": alpha, "strength": strength, "normalizer": normalizer}
        check_options(**options)
        super().__init__(*args, **kwargs)
        self._check_arguments()
        self.label_smoother = None
        if self.loss_is_scaled_for_ga is None:
            # The base class is to average over micro-batches, unless TRL does so itself.
            self.loss_is_scaled_for_ga = is_sft(self) and self.model_accepts_loss_kwargs
        self._penex = CarriedLoss(options)
        self._fused = fused
        self._mean_counts: Tensor | None = None
        self._replacing: ReplaceCrossEntropy | None = None
        self._reached_penex = False
        self._log_loss_and_count = torch.zeros(2, device=self.args.device)
        # Set on the instance, these wrap whatever a subclass or another base class overrides.
        self.compute_loss = self._compute_loss_with_penex  # type: ignore[method-assign]
        self.training_step = self._checked_training_step  # type: ignore[method-assign]

    def _check_arguments(self) -> None:
        if self.compute_loss_func is not None:
            raise InputError(
                "PENEX is the loss, so `compute_loss_func` cannot be used: remove it, or override "
                "compute_loss"
            )
        if is_sft(self) and getattr(self.args, "loss_type", "nll") not in ("nll", "chunked_nll"):
            raise InputError("PENEX is the loss, so `loss_type` must be 'nll': remove it")
        if max(self.args.n_gpu, self.get_cp_size(), self.get_sp_size()) > 1:
            raise InputError(
                "PENEX needs each batch whole on one device: launch one process for each GPU with "
                "torchrun, without context or sequence parallelism"
            )

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Tensor | int | None]:
        batches, num_items = super().get_batch_samples(epoch_iterator, num_batches, device)
        if self.state.global_step == 0:
            self._penex = CarriedLoss(self._penex.options)
        if self.loss_is_scaled_for_ga:
            return batches, num_items
        across = self.args.average_tokens_across_devices
        self._mean_counts = mean_class_counts(batches, self.accelerator, across)
        # A count per micro-batch gives a sum over this count the same scale as a mean.
        return batches, None if num_items is None else torch.as_tensor(num_items) / len(batches)

    def _checked_training_step(self, *args: Any, **kwargs: Any) -> Tensor:
        self._reached_penex = False
        loss = type(self).training_step(self, *args, **kwargs)
        if not self._reached_penex:
            raise InputError(
                "this training_step never reached PENEX: take its loss from self.compute_loss, "
                "and override that in a subclass rather than assigning to it"
            )
        return loss

    def _compute_loss_with_penex(
        self, model: nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        if not model.training or self._replacing is not None:
            return type(self).compute_loss(self, model, inputs, *args, **kwargs)
        labels = labels_of(inputs)  # before a subclass pops them
        training = torch.is_grad_enabled()
        nodes: list[Any] = []

        def penex(call: Call) -> Tensor:
            if training and not (torch.is_grad_enabled() and call.input.requires_grad):
                return call.cross_entropy()  # a metric, or a teacher's loss
            smoothing = self.args.label_smoothing_factor or call.label_smoothing
            loss = self._penex(call._replace(label_smoothing=smoothing), position=len(nodes))
            nodes.append(loss.grad_fn)
            if call.reduction != "mean" or labels is None or self._mean_counts is None:
                return loss
            return loss * relative_size(call, labels, self._mean_counts)

        with ExitStack() as stack:
            self._replacing = stack.enter_context(ReplaceCrossEntropy(penex))
            stack.callback(setattr, self, "_replacing", None)
            if self.args.torch_compile:
                stack.enter_context(visible_when_compiled())
            if is_sft(self):
                stack.enter_context(through_cross_entropy(self.accelerator.unwrap_model(model)))
                if (weight := self._fusable_weight(model)) is not None:
                    stack.enter_context(DeferLayer(weight))
            result = type(self).compute_loss(self, model, inputs, *args, **kwargs)
        loss = result if isinstance(result, Tensor) else result[0]
        if training and not depends_on_penex(loss, nodes):
            raise InputError(
                "the loss from compute_loss never reached PENEX: compute it with F.cross_entropy "
                "or nn.CrossEntropyLoss, which PENEX replaces. For any other loss, a binary one "
                "included, use transformers.Trainer"
            )
        self._reached_penex = True
        return result

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        """The model's own loss, which must be one cross-entropy."""
        # Without a count the model takes a mean, and its auxiliary losses keep their scale.
        count = num_items_in_batch if self.loss_is_scaled_for_ga else None
        if self._replacing is None:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch=count)
        earlier_calls = len(self._replacing.target_shapes)
        with ExitStack() as stack:
            wants_outputs = return_outputs or is_sft(self)
            if not wants_outputs and (weight := self._fusable_weight(model)) is not None:
                stack.enter_context(returning_only_loss(self.accelerator.unwrap_model(model)))
                stack.enter_context(DeferLayer(weight))
            result = super().compute_loss(model, inputs, return_outputs, num_items_in_batch=count)
        _check_model(self._replacing.target_shapes[earlier_calls:])
        return result

    def _fusable_weight(self, model: nn.Module) -> Tensor | None:
        """The output layer's, unless sharding may free it or the layer does more than F.linear."""
        sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        if not self._fused or sharded or self.args.torch_compile:
            return None
        model = self.accelerator.unwrap_model(model)
        layer: Any = getattr(model, "get_output_embeddings", lambda: None)()
        is_plain = is_plain_linear(layer) and type(layer.weight) is nn.Parameter
        return layer.weight if is_plain else None

    def prediction_step(self, *args: Any, **kwargs: Any) -> Any:
        def log_loss(call: Call) -> Tensor:
            if len(replacing.target_shapes) > 1 or call.target.is_floating_point():
                return call.cross_entropy()
            plain = Call(call.input.float(), call.target, None, call.ignore_index, "sum", 0.0)
            total, count = plain.cross_entropy(), (call.target != call.ignore_index).sum()
            self._log_loss_and_count += torch.stack([total, count]).to(self.args.device)
            return total / count if call.reduction == "mean" else call.cross_entropy()

        with ReplaceCrossEntropy(log_loss) as replacing:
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

    # The carried rows are saved with the random state, as each process needs its own to resume.
    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        self._penex.save(self._rows_file(output_dir))

    def _load_rng_state(self, checkpoint: str | None) -> None:
        super()._load_rng_state(checkpoint)
        if checkpoint is not None:
            self._penex.load(self._rows_file(checkpoint))

    def _rows_file(self, checkpoint: str) -> Path:
        # In a folder of its own, where nothing takes it for a shard of the model.
        return Path(checkpoint, "penex", f"rows-{self.args.process_index}.safetensors")


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):
    """`transformers.Seq2SeqTrainer`, changed as `penex.hf.Trainer` is."""


def _check_model(target_shapes: list[tuple[int, ...]]) -> None:
    if len(target_shapes) != 1:
        finding = f"this model computes {len(target_shapes)}"
    elif len(target_shapes[0]) != 1:
        finding = f"this model's has targets {target_shapes[0]}"
    else:
        return
    raise InputError(
        f"PENEX replaces a model's one cross-entropy over class indices, but {finding}: use "
        "transformers.Trainer for regression, multi-label, span, segmentation and fused-loss heads"
    )
