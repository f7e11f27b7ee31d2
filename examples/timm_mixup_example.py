"""PENEX with a timm model and mixup's soft targets."""

import numpy as np
import timm
import torch
from timm.data import Mixup

import penex

torch.manual_seed(0)
np.random.seed(0)  # noqa: NPY002 - Mixup draws from NumPy's global generator
patterns = torch.randn(3, 3, 8, 8)  # each class is a noisy copy of one image

model = timm.create_model("test_vit", num_classes=3, img_size=8, patch_size=4, depth=1)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 300)
mixup = Mixup(mixup_alpha=1.0, mode="elem", label_smoothing=0.0, num_classes=3)
criterion = penex.PENEXLoss()  # in place of timm.loss.SoftTargetCrossEntropy()

for _ in range(300):
    y = torch.randint(3, (32,))
    images, soft_targets = mixup(patterns[y] + 0.1 * torch.randn(32, 3, 8, 8), y)
    optimizer.zero_grad()
    criterion(model(images), soft_targets).backward()
    optimizer.step()
    schedule.step()

# A blend of two classes should get the blend's proportions as its probabilities.
share = torch.linspace(0, 1, 11)[:, None]
truth = torch.cat([share, 1 - share, 0 * share], dim=1)
probabilities = model.eval()(torch.tensordot(truth, patterns, dims=1)).softmax(1).detach()
print(f"mean error of the probabilities: {(probabilities - truth).abs().mean():.3f}")
