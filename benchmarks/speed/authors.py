"""The speed baseline that the paper gives."""

import torch


class AuthorsRule(torch.nn.Module):
    """The published loss and rule for rho, computed the way that its authors describe.

    Ignored rows are dropped by boolean indexing, and autograd does the rest.
    """

    def __init__(self, alpha=0.1):
        super().__init__()
        self.alpha, self.rho = alpha, None

    def forward(self, f, target):
        f, target = f.movedim(1, -1).flatten(0, -2), target.flatten()
        kept = target != -100
        f, target = f[kept], target[kept]
        attraction = torch.exp(-self.alpha * f.gather(1, target[:, None])).mean()
        penalty = f.logsumexp(1).exp().mean()
        estimate = (self.alpha * attraction / penalty).detach().clamp(1e-10, 100)
        self.rho = estimate if self.rho is None else self.rho.lerp(estimate, 0.1)
        return attraction + self.rho * penalty
