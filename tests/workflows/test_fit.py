import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
import torch
from samples import QUICK

import penex
from penex.options import Correcting
from penex.workflows.fit import run_fit


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    out = tmp_path_factory.mktemp("models") / "model"
    return penex.fit(samples.table(), out=out, epochs=8, trials=2), out


def test_a_saved_model_predicts_as_the_trained_one(saved):
    model, out = saved
    new = samples.table(seed=1).set_axis(range(1000, 1300))
    predictions = penex.load(out).predict(new[["noise", "colour", "size"]])
    pd.testing.assert_frame_equal(predictions, model.predict(new))
    assert (predictions["prediction"] == new["label"]).mean() > 0.97
    np.testing.assert_allclose(predictions[["p_NA", "p_high", "p_low"]].sum(axis=1), 1)
    assert model.about["test"]["accuracy"] > 0.97
    assert {path.suffix for path in out.iterdir()} == {".json", ".safetensors", ".html"}
    assert list(out.parent.iterdir()) == [out]


def test_unseen_categories_missing_cells_and_no_rows(saved):
    new = pd.DataFrame({"size": [10, np.nan], "colour": ["green", "red"], "noise": [0, None]})
    assert saved[0].predict(new).notna().all(axis=None)
    pd.testing.assert_frame_equal(saved[0].predict(new.to_dict("records")), saved[0].predict(new))
    with pytest.raises(penex.InputError, match="list of dicts"):
        saved[0].predict(new.iloc[0])
    with pytest.raises(penex.InputError, match="empty"):
        saved[0].predict(new[:0])


def test_an_unseen_category_is_named_once_and_so_is_a_missing_column(saved, caplog):
    new = pd.DataFrame({"size": [0, 10], "colour": [None, "RED"], "noise": 0})
    saved[0].predict(new)
    assert not caplog.text
    colours = ["red"] * 50_000 + ["red."] + ["red"] * 50_000 + ["B"]  # not in the first piece
    saved[0].predict(pd.DataFrame({"size": 0, "colour": colours, "noise": 0}))
    (message,) = caplog.messages
    assert "under 'colour', such as 'red.', were rare or absent" in message
    with pytest.raises(penex.InputError, match="no column 'size'"):
        saved[0].predict(new[["colour"]])


@pytest.mark.parametrize("total", ["Total,,3", "0,Sum,3"])
def test_empty_rows_and_a_total_keep_their_places_without_a_prediction(
    saved, tmp_path, caplog, total
):
    (file := tmp_path / "new.csv").write_text(f"size,colour,noise\n0,blue,3\n,,\n,red,\n{total}\n")
    predictions = saved[0].predict(file)
    assert predictions.notna().sum(axis=1).tolist() == [4, 0, 4, 0]
    assert predictions["prediction"][0] == "low"
    assert "the empty rows" in caplog.text
    assert "a total" in caplog.text


@pytest.mark.parametrize("name", [".", "../link", "~"])
def test_an_empty_folder_is_filled_where_it_stands(saved, tmp_path, monkeypatch, name):
    (home := tmp_path / "home").mkdir()
    (tmp_path / "link").symlink_to(home)
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    saved[0].save(name)
    fitted = {path.name for path in saved[1].iterdir()}
    assert {path.name for path in Path().iterdir()} == fitted - {"report.html"}
    assert penex.load(name).about == saved[0].about


def test_python_callers_are_told_what_was_left_out_and_what_the_model_holds(tmp_path, caplog):
    penex.fit(samples.table(), out=tmp_path / "model", epochs=1, trials=1)
    assert "Left out 'split'" in caplog.text
    assert "the common values of your data's categories" in caplog.text


def test_finishing_leaves_the_users_files_in_the_work_folder(tmp_path):
    work = tmp_path / "model.unfinished"
    mine = [work / "notes.txt", work / "fits" / "mine.safetensors", work / "cache" / "mine.npy"]

    def drop_files_in(stage, done, total):
        for path in mine if done else ():
            path.write_text("mine")

    run_fit(samples.table(), tmp_path / "model", Correcting(epochs=1, trials=1), 0, drop_files_in)
    assert set(filter(Path.is_file, work.rglob("*"))) == set(mine)


def test_options_may_be_numpy_numbers():
    model = penex.fit(samples.table(), seed=np.int64(3), epochs=np.int32(1), trials=1)
    assert model.about["members"] == 5


def test_arrays_in_and_the_users_own_labels_out():
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = np.where(x[:, 0] > 0, 7, -1)
    for labels in (y, y > 0, y.astype(str)):
        predictions = (model := penex.fit(x, target=labels, **QUICK)).predict(x)
        assert (predictions["prediction"] == labels).mean() > 0.9
        pd.testing.assert_frame_equal(model.predict(x[:3]), predictions[:3], atol=1e-5)


def test_a_model_is_never_overwritten(saved):
    with pytest.raises(penex.InputError, match="already exists"):
        penex.fit(samples.table(), out=saved[1])


@pytest.mark.parametrize("name", ["model.json", "member-3.safetensors"])
def test_a_damaged_model_is_refused(saved, tmp_path, name):
    path = shutil.copytree(saved[1], tmp_path / "model") / name
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(penex.InputError, match="is damaged"):
        penex.load(path.parent)


def test_a_model_from_a_later_release_is_refused(saved, tmp_path):
    path = shutil.copytree(saved[1], tmp_path / "model") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    with pytest.raises(penex.InputError, match="newer penex"):
        penex.load(path.parent)


@pytest.mark.parametrize("kind", ["scratch", "frozen", "fine-tuned"])
def test_image_folders(tmp_path, kind):
    options = {"epochs": 15, "trials": 1, "fine_tune": kind == "fine-tuned"}
    is_scratch = kind == "scratch"
    options["model"] = "none" if is_scratch else samples.image_backbone(tmp_path / "backbone")
    model = penex.fit(samples.image_folder(tmp_path / "train"), out=tmp_path / "model", **options)
    shutil.rmtree(tmp_path / "backbone", ignore_errors=True)

    new = samples.image_folder(tmp_path / "new", each=2, seed=1)
    with pytest.raises(penex.InputError, match="is one image"):
        model.predict(np.zeros((20, 30, 3), np.uint8))
    (new / "green" / "00a.png").write_text("not an image")
    predictions = penex.load(tmp_path / "model").predict(new)
    pd.testing.assert_frame_equal(predictions, model.predict(new), atol=1e-5)
    assert predictions["file"].tolist() == [
        "green/00.png",
        "green/00a.png",
        "green/01.png",
        "red/00.png",
        "red/01.png",
    ]
    assert predictions["prediction"].isna().tolist() == [False, True, False, False, False]
    if kind != "fine-tuned":  # a random backbone learns too slowly at a pretrained one's rate
        assert predictions["prediction"].dropna().tolist() == ["green", "green", "red", "red"]


@pytest.mark.parametrize("fine_tune", [False, True])
@pytest.mark.parametrize("family", ["bert", "t5"])
def test_text(tmp_path, family, fine_tune, monkeypatch):
    # Or the bag of words would win, and the backbone would not be saved.
    monkeypatch.setattr("penex.learners.families.has_text", lambda dataset: False)
    backbone = samples.text_backbone(tmp_path / "backbone", family)
    options = {
        "model": backbone,
        "fine_tune": fine_tune,
        "epochs": 5,
        "trials": 1,
    }
    model = penex.fit(samples.texts(), out=tmp_path / "model", **options)
    original = Path(backbone, "model.safetensors").read_bytes()
    shutil.rmtree(backbone)
    assert ((tmp_path / "model/backbone/model.safetensors").read_bytes() != original) == fine_tune

    new, state = samples.texts(40, seed=1), torch.get_rng_state()
    predictions = penex.load(tmp_path / "model").predict([*new["text"], "", "plum " * 500])
    assert torch.equal(state, torch.get_rng_state())
    pd.testing.assert_frame_equal(predictions[:40], model.predict(new), atol=1e-4)
    if (
        family == "bert" and not fine_tune
    ):  # a random backbone learns too slowly at a pretrained one's rate
        assert (predictions["prediction"][:40] == new["label"]).mean() > 0.9
    assert ("fine-tuned" if fine_tune else "frozen") in model.about["model"]


def test_a_model_of_the_wrong_kind_is_refused(tmp_path):
    with pytest.raises(penex.InputError, match="is a model for images, and the data is text"):
        penex.fit(samples.texts(), model=samples.image_backbone(tmp_path))
    with pytest.raises(penex.InputError, match="neither a folder nor"):
        penex.fit(samples.texts(), model=str(tmp_path / "missing"))
    with pytest.raises(penex.InputError, match="for images and text"):
        penex.fit(samples.table(), model=str(tmp_path))
