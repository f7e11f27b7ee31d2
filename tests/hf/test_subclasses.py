"""A subclass's own `compute_loss` trains with PENEX at the right scale, or is refused."""

import pytest
import torch
import torch.nn.functional as F
from hf import tiny
from torch import nn

from penex import InputError, penex_loss
from penex.hf import Trainer

WEIGHT = torch.tensor([1.0, 2.0, 5.0])
ALPHA = 0.3


def overriding(loss, *, pops=True, **attributes):
    """A trainer whose loss is `loss(logits, labels, num_items_in_batch)`, with the classes last."""

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels") if pops else inputs["labels"]
        outputs = model(**inputs)
        value = loss(outputs.logits, labels, num_items_in_batch)
        return (value, outputs) if return_outputs else value

    return type("Custom", (Trainer,), {"compute_loss": compute_loss, **attributes})


def flat(logits, labels, **options):
    return F.cross_entropy(logits.flatten(0, -2), labels.flatten(), **options)


def weighted(logits, labels, _):
    return nn.CrossEntropyLoss(weight=WEIGHT)(logits.view(-1, 3), labels.view(-1))


def classes_second(logits, labels, count):
    losses = F.cross_entropy(logits.movedim(-1, 1), labels, reduction="none")
    return (losses * WEIGHT[labels.clamp(min=0)]).sum() / count


def weighted_sum(logits, labels, count):
    return flat(logits, labels, weight=WEIGHT, reduction="sum") / count


def weighted_mean(logits, target, **options):
    return penex_loss(logits, target, WEIGHT, alpha=ALPHA, **options)


def weighted_per_target(logits, target, **options):
    return weighted_mean(logits, target, reduction="sum", **options) / len(target)


def weighted_afterwards(logits, target, **options):
    losses = penex_loss(logits, target, alpha=ALPHA, reduction="none", **options)
    return (losses * WEIGHT[target]).mean()


# Each subclass, and the loss of one whole batch that it stands for.
VARIANTS = {
    "labels popped": (overriding(weighted), weighted_mean),
    "labels also given to the model": (overriding(weighted, pops=False), weighted_mean),
    "sum over the count": (overriding(weighted_sum), weighted_per_target),
    "declared scaled": (overriding(weighted_sum, loss_is_scaled_for_ga=True), weighted_per_target),
    "none, then weighted": (overriding(classes_second), weighted_afterwards),
    "two calls": (
        overriding(lambda *batch: weighted(*batch) / 2 + weighted_sum(*batch) / 2),
        lambda *batch, **how: (
            (weighted_mean(*batch, **how) + weighted_per_target(*batch, **how)) / 2
        ),
    ),
}


def counted(name):
    """A model for which Transformers counts the targets, as it does for most."""
    net = tiny.model(name)
    net.accepts_loss_kwargs = True
    return net, tiny.examples(name)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["sequence", "token"])
def test_step_is_that_of_penex(name, variant, tmp_path):
    (net, data), (kind, whole) = counted(name), VARIANTS[variant]
    run = tiny.trainer(net, data, tmp_path, kind, options={"alpha": ALPHA})
    tiny.assert_step_descends(run, whole(*tiny.predictions(name, net, data)))
    log_loss = F.cross_entropy(*tiny.predictions(name, net.eval(), data)).item()
    assert run.evaluate()["eval_loss"] == pytest.approx(log_loss, rel=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("name", "size"), [("sequence", 1), ("token", 3)])
def test_accumulation_gives_the_step_of_one_batch(name, size, variant, tmp_path):
    (net, data), (kind, whole) = counted(name), VARIANTS[variant]
    run = tiny.accumulating(net, data, tmp_path, size, steps=8, kind=kind, alpha=ALPHA)
    tiny.assert_step_descends(run, whole(*tiny.predictions(name, net, data), normalizer="row"))


@pytest.mark.parametrize("variant", ["labels also given to the model", *list(VARIANTS)[2:]])
def test_small_batches_carry_rows_as_under_the_plain_trainer(variant, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHT", torch.ones(3))

    def weights(kind):
        net, data = counted("sequence")
        sizes = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4}
        tiny.trainer(net, data, tmp_path, kind, **sizes).train()
        return net.state_dict()

    torch.testing.assert_close(weights(VARIANTS[variant][0]), weights(Trainer))


def test_a_language_model_whose_subclass_shifts_the_labels(tmp_path):
    def shifted(logits, labels, count):
        return flat(logits[:, :-1], labels[:, 1:], reduction="sum") / count

    net, data = tiny.model("llama"), tiny.examples("llama")
    run = tiny.accumulating(net, data, tmp_path, 3, steps=4, kind=overriding(shifted), alpha=ALPHA)
    loss = penex_loss(*tiny.predictions("llama", net, data), alpha=ALPHA, normalizer="row")
    tiny.assert_step_descends(run, loss)


def test_soft_targets_and_a_metric_that_stays_cross_entropy(tmp_path):
    seen = []

    def soft(logits, labels, _):
        seen.append(F.cross_entropy(logits.detach(), labels))
        return F.cross_entropy(logits, F.one_hot(labels, 3) * 0.7 + 0.1)

    net, data = counted("sequence")
    logits, target = tiny.predictions("sequence", net, data)
    run = tiny.trainer(net, data, tmp_path, overriding(soft), options={"alpha": ALPHA})
    tiny.assert_step_descends(run, penex_loss(logits, target, alpha=ALPHA, label_smoothing=0.3))
    assert seen == [pytest.approx(F.cross_entropy(logits, target).item())]


def test_a_subclass_may_call_penex_itself(tmp_path):
    net, data = counted("sequence")
    kind = overriding(lambda logits, labels, _: weighted_mean(logits, labels))
    loss = weighted_mean(*tiny.predictions("sequence", net, data))
    tiny.assert_step_descends(tiny.trainer(net, data, tmp_path, kind), loss)


def test_resuming_with_several_calls_gives_the_same_run(tmp_path):
    runs = tiny.whole_and_resumed(tmp_path, 2, overriding(weighted, pops=False))
    torch.testing.assert_close(*runs, atol=0, rtol=0)


class OwnStep(Trainer):
    def training_step(self, model, inputs, num_items_in_batch=None):
        loss = model(**inputs).loss
        self.accelerator.backward(loss)
        return loss.detach()


def by_hand(logits, labels, _):
    return F.nll_loss(logits.log_softmax(1), labels)


@pytest.mark.parametrize(
    "kind",
    [overriding(by_hand), overriding(by_hand, pops=False), OwnStep],
    ids=["no call", "the model's call is discarded", "own training_step"],
)
def test_a_step_without_penex_is_refused_before_a_weight_changes(kind, tmp_path):
    net, data = counted("sequence")
    with pytest.raises(InputError, match="never reached PENEX"):
        tiny.trainer(net, data, tmp_path, kind).train()
    torch.testing.assert_close(
        net.state_dict(), tiny.model("sequence").state_dict(), atol=0, rtol=0
    )
