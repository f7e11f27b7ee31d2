"""Each example runs, and learns the probabilities that its data were drawn from."""

import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest
import samples
import torch

EXAMPLES = Path(__file__).parents[1] / "examples"
NEEDS_TIMM = pytest.mark.skipif(
    not (find_spec("timm") and find_spec("torchvision")),
    reason="needs timm, and a torchvision that was built for this torch",
)
LIGHTNING_NOISE = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning",
    "ignore:.*LeafSpec.* is deprecated:FutureWarning",
)


@pytest.mark.parametrize(
    "name",
    [
        "pytorch",
        pytest.param("lightning", marks=LIGHTNING_NOISE),
        "skorch",
        pytest.param("timm_mixup", marks=NEEDS_TIMM),
    ],
)
def test_example_learns_the_true_probabilities(name):
    result = runpy.run_path(str(EXAMPLES / f"{name}_example.py"))
    probabilities, truth = result["probabilities"], result["truth"]
    torch.testing.assert_close(probabilities.sum(1), torch.ones(len(truth)))
    assert (probabilities - truth).abs().mean() < 0.03
    # A temperature of 1 + alpha, the published loss's trap, would show in the mean confidence.
    assert probabilities.amax(1).mean() == pytest.approx(truth.amax(1).mean().item(), abs=0.01)


@pytest.mark.filterwarnings("ignore:'pin_memory' argument")
def test_a_fine_tuned_classifier_works_in_a_pipeline(tmp_path, monkeypatch):
    texts = samples.texts(1200)
    texts.set_axis(["text", "label"], axis=1).to_csv(tmp_path / "texts.csv", index=False)
    paths = tmp_path / "texts.csv", tmp_path / "out", samples.text_backbone(tmp_path / "encoder")
    monkeypatch.setattr("sys.argv", ["example", *map(str, paths)])
    classify = runpy.run_path(str(EXAMPLES / "transformers_example.py"))["classify"]
    predicted = [each["label"] for each in classify(texts.iloc[:100, 0].tolist())]
    assert (texts.iloc[:100, 1] == predicted).mean() > 0.9


def test_a_few_checks_win_the_accuracy_back():
    result = runpy.run_path(str(EXAMPLES / "wrong_labels_example.py"))
    assert result["before"] < 0.9 < 0.95 < result["after"]
