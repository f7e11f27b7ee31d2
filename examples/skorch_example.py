"""PENEX in skorch."""

import torch
from skorch import NeuralNetClassifier
from torch import nn

import penex

# Labels are drawn from known probabilities, so the model's can be checked.
torch.manual_seed(0)
x = torch.randn(7500, 4)
truth = (2 * x[:, :3]).softmax(1)
y = truth.multinomial(1).squeeze(1)

net = NeuralNetClassifier(
    nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 3)),
    criterion=penex.PENEXLoss,  # in place of nn.CrossEntropyLoss
    optimizer=torch.optim.AdamW,
    lr=0.01,
    batch_size=500,
    max_epochs=20,
)
net.fit(x, y)

probabilities = torch.from_numpy(net.predict_proba(x))
print(f"mean error of the probabilities: {(probabilities - truth).abs().mean():.3f}")
