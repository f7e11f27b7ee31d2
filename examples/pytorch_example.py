"""PENEX in a plain PyTorch loop."""

import torch
from torch import nn

import penex

# Labels are drawn from known probabilities, so the model's can be checked.
torch.manual_seed(0)
x = torch.randn(6000, 4)
truth = (2 * x[:, :3]).softmax(1)
y = truth.multinomial(1).squeeze(1)

model = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 3))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
criterion = penex.PENEXLoss()  # in place of nn.CrossEntropyLoss()

for _ in range(20):
    for batch in torch.randperm(len(x)).split(500):
        optimizer.zero_grad()
        criterion(model(x[batch]), y[batch]).backward()
        optimizer.step()

probabilities = model(x).softmax(1).detach()
print(f"mean error of the probabilities: {(probabilities - truth).abs().mean():.3f}")
