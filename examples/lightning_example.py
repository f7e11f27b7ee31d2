"""PENEX in Lightning."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import penex


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 3))

    def training_step(self, batch):
        inputs, target = batch
        return penex.penex_loss(self.net(inputs), target)  # in place of F.cross_entropy

    def validation_step(self, batch):
        inputs, target = batch
        # Log loss, unlike PENEX, is comparable between runs with different losses or alphas.
        self.log("val_log_loss", nn.functional.cross_entropy(self.net(inputs), target))

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.01)


# Labels are drawn from known probabilities, so the model's can be checked.
torch.manual_seed(0)
x = torch.randn(7000, 4)
truth = (2 * x[:, :3]).softmax(1)
y = truth.multinomial(1).squeeze(1)
train = DataLoader(TensorDataset(x[1000:], y[1000:]), batch_size=500, shuffle=True)
validation = DataLoader(TensorDataset(x[:1000], y[:1000]), batch_size=1000)

model = Classifier()
trainer = lightning.Trainer(max_epochs=20, logger=False, enable_checkpointing=False)
trainer.fit(model, train, validation)

probabilities = model.net(x).softmax(1).detach()
print(f"mean error of the probabilities: {(probabilities - truth).abs().mean():.3f}")
