"""A saved model is the model that was trained, or it is refused."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import samples
from safetensors.numpy import load_file, save_file

import penex

TESTS = Path(__file__).parents[1]


def copy(name, tmp_path):
    return shutil.copytree(TESTS / name, tmp_path / "model")


@pytest.mark.parametrize(
    ("model", "file"),
    [
        ("format-2/table", "member-0.safetensors"),
        ("format-2/frozen-t5", "backbone/model.safetensors"),
        ("format-1/model", "member-0.safetensors"),
    ],
)
def test_garbled_weights_are_refused(model, file, tmp_path):
    path = (folder := copy(model, tmp_path)) / file
    path.write_bytes(path.read_bytes()[:-8] + b"\xff" * 8)
    with pytest.raises(penex.InputError, match="is damaged"):
        penex.load(folder)


def test_a_backbone_that_lacks_weights_is_refused_in_training_and_in_a_model(tmp_path):
    path = (folder := copy("format-1/kinds/frozen-text", tmp_path)) / "backbone/model.safetensors"
    weights = load_file(path)
    del weights["embeddings.word_embeddings.weight"]
    save_file(weights, path)
    with pytest.raises(penex.InputError, match="1 of its weights are missing"):
        penex.load(folder)
    with pytest.raises(penex.InputError, match="1 of its weights are missing"):
        penex.fit(samples.texts(), model=str(path.parent))


@pytest.mark.parametrize("pointer", [None, "adapter_config.json", "model.safetensors.index.json"])
def test_loading_never_leaves_the_folder(tmp_path, pointer):
    folder = copy("format-1/kinds/fine-tuned-text", tmp_path)
    outside = str(shutil.copytree(folder / "backbone", tmp_path / "outside"))
    saved = json.loads((folder / "model.json").read_bytes())
    saved["backbone"] = saved["recipe"]["backbone"] = outside
    (folder / "model.json").write_text(json.dumps(saved))
    if pointer:
        (folder / "backbone" / pointer).write_text(json.dumps({"base_model_name_or_path": outside}))
    else:
        shutil.rmtree(folder / "backbone")
    with pytest.raises(penex.InputError, match="backbone does not hold a whole"):
        penex.load(folder)


def test_a_table_is_predicted_without_torch():
    model, data = TESTS / "format-2" / "table", TESTS / "format-1" / "expected.csv"
    command = [sys.executable, "-X", "importtime", "-m", "penex", "predict", model, data]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == len(pd.read_csv(data)) + 1
    assert " torch\n" not in done.stderr


def test_rows_keep_their_order_when_many_classes_cut_a_batch(monkeypatch, tmp_path):
    model = penex.load(TESTS / "format-2" / "table")
    rows = pd.read_csv(TESTS / "format-1" / "expected.csv").sample(
        600, replace=True, random_state=0
    )
    rows = rows.reset_index(drop=True)
    rows["key"] = rows.index.astype(str)
    rows.loc[300] = None
    rows.to_csv(file := tmp_path / "new.csv", index=False)
    whole = model.predict(file, id="key")
    monkeypatch.setattr("penex.learners.model._PROBABILITIES_AT_ONCE", 1)
    assert len(list(model.stream(file))) > 1
    pd.testing.assert_frame_equal(model.predict(file, id="key"), whole, atol=1e-6)
