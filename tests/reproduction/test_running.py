import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import samples
from scipy.special import softmax
from sklearn.metrics import log_loss

from penex.cli import main
from penex.data import load
from penex.errors import InputError
from penex.learners.frontends import Pixels, Pretrained
from penex.options import Reproducing
from penex.reproduction.draws import draw_split, with_draw
from penex.reproduction.published import EXPERIMENTS, Protocol
from penex.reproduction.running import METHODS, reproduce
from penex.storage import read_arrays


def images(rows, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=rows)
    pixels = random.integers(100, size=(rows, 16, 16, 3), dtype=np.uint8)
    pixels[np.arange(rows), ..., labels] += 150
    return pixels, labels


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds a stand-in for CIFAR-10, which the CPU preset is shrunk to suit."""
    (x, y), (x_test, y_test) = images(150, 0), images(70, 1)
    np.savez(tmp_path / "cifar10.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    protocols = EXPERIMENTS["noisy-cifar10"].protocols
    learner = replace(protocols["cpu"].learner, epochs=6, learning_rate=3e-3, frontend=Pixels(16))
    monkeypatch.setitem(protocols, "cpu", Protocol(learner, 100, 30))
    return tmp_path


def test_the_command_prints_our_figures_beside_the_papers(folder, monkeypatch, capsys):
    line = f"penex reproduce noisy-cifar10 --data {folder} --out {folder / 'run'} --device cpu"
    monkeypatch.setattr(sys, "argv", line.split())
    with pytest.raises(SystemExit, match="0"):
        main()
    shown = " ".join(capsys.readouterr().out.split())
    results = json.loads((folder / "run" / "results.json").read_text())
    assert "small CPU preset" in shown
    assert "100 training rows, not 40,000" in shown
    assert "(.766)" in shown
    assert tuple(results["methods"]) == METHODS
    assert results["methods"]["penex_authors"]["settings"]["alpha"] == 0.025
    for method in results["methods"].values():
        assert method["last_epoch"]["accuracy"]["mean"] > 0.9
        assert f"{method['last_epoch']['log_loss']['mean']:.3f}"[1:] in shown


def test_a_later_call_adds_seeds_and_keeps_the_fits(folder):
    options = Reproducing(data=folder, method=("penex_authors",), device="cpu")
    first = reproduce("noisy-cifar10", folder / "run", options)["methods"]["penex_authors"]
    (fit,) = (folder / "run" / "fits").iterdir()
    written = fit.stat().st_mtime_ns
    both = reproduce("noisy-cifar10", folder / "run", replace(options, seeds=2))
    assert fit.stat().st_mtime_ns == written
    assert both["methods"]["penex_authors"]["runs"][:1] == first["runs"]

    (scores,) = read_arrays(fit)[1].values()
    logits = scores["last_epoch"]
    expected = log_loss(images(70, 1)[1], softmax(logits.astype(float), 1))
    assert first["runs"][0]["last_epoch"]["log_loss"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(InputError, match="different `epochs`"):
        reproduce("noisy-cifar10", folder / "run", replace(options, epochs=2))


def test_more_seeds_do_not_train_on_features_cached_for_fewer_rows(folder, monkeypatch):
    protocols = EXPERIMENTS["noisy-cifar10"].protocols
    monkeypatch.setitem(protocols, "cpu", protocols["cpu"]._replace(train=30, validation=10))
    options = Reproducing(data=folder, method=("cross_entropy",), device="cpu", seeds=3)

    def interrupt(stage, done, total):
        if stage == "Noisy CIFAR-10":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reproduce("noisy-cifar10", folder / "run", replace(options, seeds=1), interrupt)
    assert list(folder.glob("run/cache/*.npy"))
    resumed, fresh = (reproduce("noisy-cifar10", folder / out, options) for out in ("run", "new"))
    assert resumed == fresh


def test_a_finished_run_of_format_1_is_shown_and_never_mixed_with_new_fits(folder):
    options = Reproducing(data=folder, method=("focal",), device="cpu", epochs=1)
    results = reproduce("noisy-cifar10", folder / "run", options)
    manifest = folder / "run" / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 1}))
    shown = reproduce("noisy-cifar10", folder / "run", options)
    assert shown["methods"] == results["methods"]
    with pytest.raises(InputError, match="earlier penex"):
        reproduce("noisy-cifar10", folder / "run", replace(options, seeds=2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"preset": "full"}, "150 distinct rows .* needs 45,000"), ({"method": ("ce",)}, "not ce")],
)
def test_refusals_leave_nothing_behind(folder, changes, message):
    with pytest.raises(InputError, match=message):
        reproduce("noisy-cifar10", folder / "run", Reproducing(data=folder, **changes))
    assert not (folder / "run").exists()


def test_noise_is_redrawn_from_all_classes_and_copies_never_leak():
    values = np.arange(12_000) % 10_000  # a sixth of the rows are copies
    dataset = load(values[:, None].astype(float), target=values % 2)
    experiment = EXPERIMENTS["noisy-cifar10"]
    protocol = Protocol(experiment.protocols["cpu"].learner, 6000, 2000, 2000)
    split, other = (draw_split(dataset, experiment, protocol, seed) for seed in (0, 1))
    assert len(set(values[np.concatenate([split.train, split.validation, split.test])])) == 10_000
    changed = split.labels != dataset.labels
    assert changed[split.train].mean() == pytest.approx(0.05, abs=0.01)
    assert changed[split.validation].mean() == pytest.approx(0.05, abs=0.015)
    assert not changed[split.test].any()
    assert np.array_equal(split.test, other.test)
    assert not np.array_equal(split.train, other.train)


def test_text_is_fine_tuned(tmp_path, monkeypatch):
    samples.texts(200).to_csv(tmp_path / "bbc_news.csv", index=False)
    protocols, backbone = EXPERIMENTS["bbc-news"].protocols, samples.text_backbone(tmp_path / "b")
    frontend = Pretrained(backbone, frozen=False, tokens=8)
    learner = replace(protocols["cpu"].learner, frontend=frontend, epochs=4, learning_rate=3e-3)
    monkeypatch.setitem(protocols, "cpu", Protocol(learner, 80, 20, 50))
    options = Reproducing(data=tmp_path, method=("penex_authors",), device="cpu")
    results = reproduce("bbc-news", tmp_path / "run", options)
    assert "8 tokens, not 512" in results["differences"]
    assert results["methods"]["penex_authors"]["last_epoch"]["accuracy"]["mean"] > 0.9


def saved_draw(folder, **changes):
    noisy = images(150, 0)[1]
    noisy[:10] = (noisy[:10] + 1) % 3
    arrays = {"train_rows": np.arange(100), "validation_rows": np.arange(149, 99, -1)}
    np.savez(folder / "draw.npz", **(arrays | {"noisy_label": noisy} | changes))
    return folder / "draw.npz", noisy


def test_a_given_draw_sets_the_rows_and_the_labels(folder):
    path, noisy = saved_draw(folder)
    dataset, experiment = load(folder / "cifar10.npz"), EXPERIMENTS["noisy-cifar10"]
    drawn = draw_split(dataset, experiment, experiment.protocols["cpu"], 0)
    split = with_draw(drawn, dataset, path)
    assert split.train.tolist() == list(range(100))
    assert split.validation.tolist() == list(range(149, 119, -1))
    assert split.labels.tolist() == [*noisy, *images(70, 1)[1]]

    options = Reproducing(data=folder, method=("cross_entropy",), epochs=1, draw=path)
    assert reproduce("noisy-cifar10", folder / "run", options)["draw"] == "draw.npz"
    with pytest.raises(InputError, match="different `draw`"):
        reproduce("noisy-cifar10", folder / "run", replace(options, draw=None))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"validation_rows": np.arange(90, 140)}, "distinct row numbers"),
        ({"train_rows": np.arange(99)}, "distinct row numbers"),
        ({"train_rows": np.arange(200, 300)}, "distinct row numbers"),
        ({"noisy_label": np.full(150, 3)}, "a class for each"),
        ({"noisy_label": images(150, 5)[1]}, "another order of rows"),
    ],
)
def test_a_draw_for_other_data_is_refused(folder, changes, message):
    options = Reproducing(data=folder, draw=saved_draw(folder, **changes)[0])
    with pytest.raises(InputError, match=message):
        reproduce("noisy-cifar10", folder / "run", options)
