"""The published loss with the authors' rule for rho, as the loop calls a loss with state."""

from torch import Tensor, nn

from penex.paper import RunningPENEX


class AuthorsLoss(nn.Module):
    def __init__(self, rows: int, classes: int, alpha: float) -> None:
        super().__init__()
        self.loss = RunningPENEX(alpha)

    def forward(self, outputs: Tensor, target: Tensor, rows: Tensor) -> Tensor:
        return self.loss(outputs, target)
