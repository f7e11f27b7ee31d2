"""The loss as a module."""

from torch import Tensor, nn

from penex.loss.dense.functional import penex_loss
from penex.loss.rule import Normalizer, check_options


class PENEXLoss(nn.CrossEntropyLoss):
    """`penex_loss` as a module, in place of `nn.CrossEntropyLoss`. It keeps no state.

    It is a subclass, so that libraries such as skorch know to take the softmax of the logits.

    Example:
        >>> import torch
        >>> criterion = PENEXLoss(alpha=-0.5)
        >>> criterion(torch.tensor([[2.0, 0.0, -1.0], [0.0, 1.0, 0.5]]), torch.tensor([0, 1]))
        tensor(0.1313)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        alpha: float = 0.0,
        strength: float = 1.0,
        normalizer: Normalizer = "auto",
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        dim: int = 1,
    ) -> None:
        check_options(alpha, normalizer, reduction, label_smoothing, strength)
        if isinstance(weight, int | float):
            raise TypeError(f"the first argument is the classes' weights; write alpha={weight}")
        super().__init__(
            weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
        )
        self.alpha = alpha
        self.strength = strength
        self.normalizer = normalizer
        self.dim = dim

    def forward(self, input: Tensor, target: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        return penex_loss(
            input,
            target,
            self.weight,
            alpha=self.alpha,
            strength=self.strength,
            normalizer=self.normalizer,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
            dim=self.dim,
            sample_weight=sample_weight,
        )

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}, strength={self.strength}, normalizer={self.normalizer!r}"
