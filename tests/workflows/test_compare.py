import json
import math
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import samples
from filelock import FileLock
from samples import QUICK

import penex
from penex.data import load
from penex.data.splits import make_splits
from penex.learners.mlp import MLP
from penex.learners.tasks import Task
from penex.options import Comparing
from penex.runs.budget import Budget, Clock, shrink
from penex.runs.run import open_run
from penex.runs.store import open_store
from penex.storage import read_arrays
from penex.training.objectives import Trial

OPTIONS = QUICK | {"seeds": 2}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "run"
    return penex.compare(samples.table(), out=out, **OPTIONS), out


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_writes_results_a_report_and_a_working_model(finished):
    results, out = finished
    assert json.loads((out / "results.json").read_text()) == results
    assert "Generalised CE" in (out / "report.html").read_text(encoding="utf-8")
    assert set(results["references"]) == {"adaboost", "gradient_boosting"}
    for rows in results["protocols"].values():
        assert all(row["scores"]["accuracy"]["mean"] > 0.9 for row in rows.values())
    new = samples.table(seed=1)
    assert (penex.load(out).predict(new)["prediction"] == new["label"]).mean() > 0.9


def test_every_loss_has_the_same_budget_and_gets_its_best_validation_setting(finished):
    results, _ = finished
    assert Counter(trial["method"] for trial in results["trials"]) == dict.fromkeys(
        results["methods"], 2
    )
    for protocol, rows in results["protocols"].items():
        for method in results["methods"]:
            own = [trial for trial in results["trials"] if trial["method"] == method]
            assert (
                rows[method]["settings"] == min(own, key=lambda trial: trial[protocol])["settings"]
            )


def test_test_rows_influence_nothing_but_the_scores(finished, tmp_path):
    results, _ = finished
    frame = samples.table()
    frame.loc[frame["split"] == "test", "size"] *= -1000
    other = penex.compare(frame, out=tmp_path, **OPTIONS)
    assert other["trials"] == results["trials"]
    assert other["best_method"] == results["best_method"]
    assert other["protocols"]["last_epoch"]["focal"]["scores"]["accuracy"]["mean"] < 0.7


def test_resumes_from_finished_fits_and_redoes_damaged_ones(finished, tmp_path):
    results, out = finished
    out = shutil.copytree(out, tmp_path / "run")
    lost, damaged, *kept = sorted((out / "fits").iterdir())
    for path in (lost, out / "report.html"):
        path.unlink()
    for path in (damaged, out / "results.json"):
        path.write_bytes(path.read_bytes()[:-9])
    times = [path.stat().st_mtime_ns for path in kept]
    again = penex.compare(samples.table(), out=out, **OPTIONS)
    assert (again["protocols"], again["trials"]) == (results["protocols"], results["trials"])
    assert [path.stat().st_mtime_ns for path in kept] == times


def test_a_damaged_model_is_named_and_a_missing_one_is_made_again(finished, tmp_path):
    out = shutil.copytree(finished[1], tmp_path / "run")
    whole = (member := out / "model" / "member-1.safetensors").read_bytes()
    member.write_bytes(whole[:-1])
    with pytest.raises(penex.InputError, match=r"is damaged .* makes it anew"):
        penex.compare(samples.table(), out=out, **OPTIONS)
    shutil.rmtree(out / "model")
    penex.compare(samples.table(), out=out, **OPTIONS)
    assert member.read_bytes() == whole


def test_a_finished_run_is_never_overwritten(finished):
    results, out = finished
    before = snapshot(out)
    assert penex.compare(samples.table(), out=out, **OPTIONS) == results
    with pytest.raises(penex.InputError, match="different `seed`;"):
        penex.compare(samples.table(), out=out, seed=1, **OPTIONS)
    with pytest.raises(penex.InputError, match="different data"):
        penex.compare(samples.table(seed=1), out=out, **OPTIONS)
    with pytest.raises(penex.InputError, match="is not a penex run"):
        penex.compare(samples.table(), out=out / "model", **OPTIONS)
    with FileLock(out / ".lock"), pytest.raises(penex.InputError, match="Another penex"):
        penex.compare(samples.table(), out=out, **OPTIONS)
    assert snapshot(out) == before


def test_an_unfinished_run_may_be_given_more_time(finished, tmp_path):
    results, out = finished
    out = shutil.copytree(out, tmp_path / "run")
    with pytest.raises(penex.InputError, match="different `time_limit`"):
        penex.compare(samples.table(), out=out, time_limit=1000, **OPTIONS)
    shutil.rmtree(out / "model")
    for name in "results.json", "report.html":
        (out / name).unlink()
    before = snapshot(out / "fits")
    again = penex.compare(samples.table(), out=out, time_limit=1000, **OPTIONS)
    assert again["protocols"] == results["protocols"]
    assert snapshot(out / "fits") == before


def test_small_data_is_cross_validated_and_wrong_labels_are_found(tmp_path):
    frame = samples.table(200).drop(columns="split")
    wrong = frame.index[frame["label"] == "low"][:3]
    frame.loc[wrong, "label"] = "high"
    results = penex.compare(frame, out=tmp_path, epochs=6, trials=1)
    assert sum(split["test"] for split in results["splits"]) == 200
    assert {trial["fold"] for trial in results["trials"]} == set(range(5))
    assert {suspect["row"] for suspect in results["suspects"][:3]} == set(wrong)


def test_a_noisy_study_of_images_flags_its_own_noise_and_saves_no_model(tmp_path):
    random = np.random.default_rng(0)
    y = np.arange(120) % 2
    x = (
        random.integers(100, size=(120, 8, 8), dtype=np.uint8)
        + (150 * y).astype(np.uint8)[:, None, None]
    )
    np.savez(
        tmp_path / "grey.npz", x_train=x[:100], y_train=y[:100], x_test=x[100:], y_test=y[100:]
    )
    options = {"train_size": 60, "label_noise": 0.1, "epochs": 8, "trials": 1, "seeds": 1}
    results = penex.compare(tmp_path / "grey.npz", out=tmp_path / "run", **options)
    assert results["splits"] == [{"fold": 0, "seed": 0, "train": 48, "validation": 12, "test": 20}]
    assert results["suspects"][0]["added_noise"]
    assert not (tmp_path / "run" / "model").exists()


def test_a_new_loss_leaves_the_stored_fits_of_the_others_valid(finished, tmp_path):
    out, data = shutil.copytree(finished[1], tmp_path / "run"), load(samples.table())
    split = make_splits(data.labels, data.groups, data.parts, seeds=1)[0]
    learner = replace(MLP().sized(len(split.train)), epochs=OPTIONS["epochs"])
    old, new = (Trial("focal", {"learning_rate": 0.01, "gamma": gamma}) for gamma in (2, 2.5))
    before = snapshot(out / "fits")
    with open_store(out, {}) as store, open_run(store, data, Comparing()) as run:
        run.fit("", [Task(learner, run.targets, split, (new, old), "history")])
    (added,) = snapshot(out / "fits").keys() - before
    assert len(read_arrays(added)[0]) == 1


def test_the_boosted_trees_are_left_out_for_many_classes(tmp_path, caplog):
    x = np.random.default_rng(0).normal(size=(1010, 2))
    labels = [f"c{n % 101}" for n in range(1010)]
    options = {"epochs": 1, "trials": 1, "seeds": 1, "label_noise": 0.1}
    assert not penex.compare(x, target=labels, out=tmp_path, **options)["references"]
    assert "past 100 classes" in caplog.text
    assert "they show 25 rows of your data" in caplog.text


def test_a_time_limit_shrinks_all_budgets_alike(tmp_path):
    results = penex.compare(
        samples.table(), out=tmp_path, epochs=10_000, trials=1, seeds=1, time_limit=25
    )
    assert results["settings"]["epochs"] < 10_000
    assert "time limit" in results["settings"]["notes"][0]
    last = results["protocols"]["last_epoch"].values()
    assert {row["fits"][0]["epoch"] for row in last} == {results["settings"]["epochs"]}


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(2000, (40, 8, 5)), (800, (20, 8, 5)), (180, (20, 3, 3)), (27, (3, 3, 3)), (1, (1, 1, 1))],
)
def test_budgets_shrink_evenly(seconds, expected):
    class Stopped(Clock):
        def left(self):
            return (seconds + 0.1) / 0.8

    assert shrink(Budget(40, 8, 5), math.prod, Stopped(0, 1)) == expected


def test_an_impossible_time_limit_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(penex.InputError, match="`time_limit` 1 is too short"):
        penex.compare(samples.table(), out=tmp_path / "run", time_limit=1)
    assert not (tmp_path / "run").exists()
