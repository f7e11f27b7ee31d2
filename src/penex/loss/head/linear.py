"""An output layer and its loss in one call, which never holds the full logits."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from penex.loss.dense.eager import can_run_eagerly, needs_autograd
from penex.loss.dense.functional import penex_loss
from penex.loss.head.fused import FusedLoss
from penex.loss.head.layer import Layer, check_softcap, checked_layer, is_plain_linear
from penex.loss.head.proposal import Proposal
from penex.loss.head.sampled import sampled_loss
from penex.loss.head.terms import Labels
from penex.loss.kernels.tiled import log_sums, target_scores
from penex.loss.rule import Normalizer, Rule, check_options
from penex.loss.targets import check_weights


def linear_penex_loss(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    alpha: float = 0.0,
    strength: float = 1.0,
    normalizer: Normalizer = "auto",
    ignore_index: int | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    num_samples: int | None = None,
    frequencies: Tensor | None = None,
    sparse: bool = False,
) -> Tensor:
    """`penex_loss` of `F.linear(input, linear_weight, linear_bias)`, without the full logits.

    It takes the place of `F.linear_cross_entropy`. Arguments not listed are `penex_loss`'s.

    Args:
        input: Features, of shape (..., width).
        linear_weight: Of shape (classes, width).
        target: Class indices, shaped like `input` without its last axis.
        linear_bias: Of shape (classes).
        ignore_index: Rows with this target cost nothing. None means -100.
        softcap: Replaces the logits by `softcap * tanh(logits / softcap)`, as Gemma 2 does.
        num_samples: Estimates the loss from this many classes, drawn anew at each call, and
            under "auto" without the penalty. Without gradients the loss is exact.
        frequencies: Of shape (classes). Classes are drawn in proportion, or uniformly if None.
        sparse: With `num_samples`, gives the weight and the bias sparse gradients.

    Example:
        >>> features = torch.eye(2)
        >>> linear_weight = torch.tensor([[2.0, 0.0], [0.0, 1.0], [-1.0, 0.5]])
        >>> linear_penex_loss(features, linear_weight, torch.tensor([0, 1]))
        tensor(0.4547)
    """
    check_options(alpha, normalizer, reduction, label_smoothing, strength)
    layer = checked_layer(input, linear_weight, linear_bias, softcap, target)
    proposal = _proposal(
        len(linear_weight), num_samples, frequencies, sparse, label_smoothing, softcap, strength
    )
    options = _Options(
        weight, alpha, strength, normalizer, ignore_index, reduction, label_smoothing
    )
    return _loss(layer, target, options, proposal, sparse)


class Evaluation(NamedTuple):
    """The means are over the rows that are not ignored, and NaN if there are none."""

    log_loss: Tensor
    accuracy: Tensor
    predictions: Tensor  # shaped like the targets, with `ignore_index` where they have it


@torch.compiler.disable  # type: ignore[untyped-decorator]
@torch.no_grad()
def linear_evaluate(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    ignore_index: int | None = None,
    softcap: float | None = None,
) -> Evaluation:
    """The log loss, accuracy and likeliest classes of an output layer, without the full logits.

    Example:
        >>> linear_weight = torch.tensor([[2.0, 0.0], [0.0, 1.0], [-1.0, 0.5]])
        >>> linear_evaluate(torch.eye(2), linear_weight, torch.tensor([0, 2]))
        Evaluation(log_loss=tensor(0.6751), accuracy=tensor(0.5000), predictions=tensor([0, 1]))
    """
    layer = checked_layer(input, linear_weight, linear_bias, softcap, target)
    ignored = _ignored(ignore_index)
    classes, counted = layer.targets(target, ignored)[:2]
    assert classes is not None
    assert counted is not None
    head = layer.head(counted, temperature=1)
    classes, likeliest, losses = classes[head.live, 0], torch.zeros_like(head.live), head.vector(0)
    if len(classes):
        with torch.autocast(input.device.type, enabled=False):
            losses = log_sums(head, likeliest=likeliest)[0] - target_scores(head, classes)
    predictions = classes.new_full((target.numel(),), ignored).index_copy_(0, head.live, likeliest)
    accuracy = (likeliest == classes).to(losses).mean()
    return Evaluation(losses.mean(), accuracy, predictions.view(target.shape))


class _NeedsNewerTorch(nn.Module):
    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ImportError(
            f"LinearPENEXLoss needs torch 2.13 or later, not {torch.__version__}: upgrade torch, "
            "or call linear_penex_loss with the weight of your own nn.Linear"
        )


if TYPE_CHECKING or hasattr(nn, "LinearCrossEntropyLoss"):
    _TorchHead = nn.LinearCrossEntropyLoss
else:
    _TorchHead = _NeedsNewerTorch


class LinearPENEXLoss(_TorchHead):
    """`linear_penex_loss` with its own layer, `linear`, in place of `nn.LinearCrossEntropyLoss`.

    In eval mode it is exact, whatever `num_samples` says.

    Example:
        >>> head = LinearPENEXLoss(16, 1000, bias=True)
        >>> features, target = torch.randn(4, 8, 16), torch.randint(1000, (4, 8))
        >>> head(features, target).backward()
        >>> head.evaluate(features, target).predictions.shape
        torch.Size([4, 8])
    """

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        weight: Tensor | None = None,
        alpha: float = 0.0,
        strength: float = 1.0,
        normalizer: Normalizer = "auto",
        ignore_index: int | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        softcap: float | None = None,
        num_samples: int | None = None,
        frequencies: Tensor | None = None,
        sparse: bool = False,
    ) -> None:
        check_options(alpha, normalizer, reduction, label_smoothing, strength)
        check_softcap(softcap)
        check_weights("weight", weight)
        super().__init__(
            in_features,
            num_classes,
            bias=bias,
            device=device,
            dtype=dtype,
            reduction=reduction,
            weight=weight,
            ignore_index=ignore_index,
            label_smoothing=label_smoothing,
        )
        self.alpha, self.strength, self.normalizer = alpha, strength, normalizer
        self.softcap, self.sparse = softcap, sparse
        self._proposal = _proposal(
            num_classes, num_samples, frequencies, sparse, label_smoothing, softcap, strength
        )

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        layer = checked_layer(input, *self._parts(), self.softcap, target)
        options = _Options(*[getattr(self, name) for name in _Options._fields])
        return _loss(layer, target, options, self._proposal if self.training else None, self.sparse)

    def evaluate(self, input: Tensor, target: Tensor) -> Evaluation:
        """`linear_evaluate` of this layer."""
        weight, bias = self._parts()
        return linear_evaluate(
            input,
            weight,
            target,
            linear_bias=bias,
            ignore_index=self.ignore_index,
            softcap=self.softcap,
        )

    def _parts(self) -> tuple[Tensor, Tensor | None]:
        if not is_plain_linear(self.linear):
            raise TypeError(
                "the fused head would bypass the adapter or the hooks on its `linear`, whose "
                "forward it never calls: register LoRA as a parametrization of the weight, or use "
                "penex_loss on the logits"
            )
        return self.linear.weight, self.linear.bias

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}, strength={self.strength}, normalizer={self.normalizer!r}"


class _Options(NamedTuple):
    """Those that `penex_loss` also takes."""

    weight: Tensor | None
    alpha: float
    strength: float
    normalizer: Normalizer
    ignore_index: int | None
    reduction: str
    label_smoothing: float

    def rule(self, classes: int) -> Rule:
        return Rule.of(self.alpha, self.strength, self.normalizer, classes, 1, self.reduction)


def _ignored(ignore_index: int | None) -> int:
    return -100 if ignore_index is None else ignore_index


def _proposal(
    classes: int,
    num_samples: int | None,
    frequencies: Tensor | None,
    sparse: bool,
    label_smoothing: float,
    softcap: float | None,
    strength: float,
) -> Proposal | None:
    if num_samples is None:
        if frequencies is not None or sparse:
            raise ValueError("frequencies and sparse need num_samples")
        return None
    if label_smoothing or softcap is not None or strength not in (0, 1):
        raise ValueError(
            "label_smoothing, softcap and strength need the exact loss: leave out num_samples"
        )
    return Proposal(classes, num_samples, frequencies)


def _loss(
    layer: Layer, target: Tensor, options: _Options, proposal: Proposal | None, sparse: bool
) -> Tensor:
    if proposal is not None and torch.is_grad_enabled() and target.numel():
        targets = layer.targets(target, _ignored(options.ignore_index), options.weight)
        if can_run_eagerly(layer.input):
            check_weights("weight", targets.mass)
        loss = sampled_loss(*layer[:3], targets, options.rule(len(layer.weight)), proposal, sparse)
    else:
        loss = _exact_loss(layer, target.flatten(), options)
    return loss.view(target.shape) if options.reduction == "none" else loss


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _exact_loss(layer: Layer, target: Tensor, options: _Options) -> Tensor:
    ignored, softcap = _ignored(options.ignore_index), layer.softcap

    def unfused(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        input = input.where(target.long()[:, None] != ignored, 0)  # padding may hold NaN
        input = input.to(weight.dtype)  # a backward pass runs outside autocast
        arguments = options._replace(ignore_index=ignored)._asdict()
        return penex_loss(Layer(input, weight, bias, softcap).logits(), target, **arguments)

    if needs_autograd(layer[:2], options.weight):
        return unfused(*layer[:3])

    check_weights("weight", options.weight)
    classes, counts = layer.targets(target, ignored, options.weight)[:2]
    assert classes is not None
    assert counts is not None
    mass = own = counts[:, 0] * (1 - options.label_smoothing)
    smoothing = None
    if options.label_smoothing:
        smoothing = own.new_full((len(layer.weight),), options.label_smoothing / len(layer.weight))
        smoothing *= 1 if options.weight is None else options.weight
        mass = own + smoothing.sum() * (target.long() != ignored)

    rule = options.rule(len(layer.weight))
    head = layer.head(mass, 1 + rule.terms()[0].alpha)
    if not len(head.live):
        zero = sum(part[:0].sum(dtype=head.dtype) for part in layer[:3] if part is not None)
        return zero + mass if options.reduction == "none" else zero + mass.sum()
    total = counts.sum()
    parts = classes[head.live, 0], own[head.live], mass[head.live]
    labels = Labels(*parts, smoothing, total + (total == 0))
    needs = tuple(
        torch.is_grad_enabled() and part is not None and part.requires_grad for part in layer[:3]
    )
    with torch.autocast(layer.input.device.type, enabled=False):
        return FusedLoss.apply(*layer[:3], head, labels, rule, needs, unfused)
