"""A saved model is the model that was trained, or it is refused."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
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


def test_a_repository_without_safetensors_is_refused_and_not_converted(tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            config = b'{"model_type": "bert"}' * self.path.endswith("/config.json")
            self.send_response(200 if config else 404)
            headers = {"ETag": "1", "X-Repo-Commit": "a" * 40, "Content-Length": len(config)}
            for header in (headers | ({} if config else {"X-Error-Code": "EntryNotFound"})).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(config * (self.command == "GET"))

        do_HEAD = do_GET

    code = (
        "import os, transformers.modeling_utils as utils; from penex.learners import backbones;"
        "utils.auto_conversion = lambda *args, **options: os._exit(7); "
        "backbones.load('a/b', 8, None)"
    )
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "DISABLE_"))}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        env |= {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
        hub.shutdown()
    assert done.returncode == 1
    assert "model.safetensors" in done.stderr.splitlines()[-1]


def test_a_table_is_predicted_without_torch():
    model, data = TESTS / "format-2" / "blend", TESTS / "format-2" / "blend.csv"
    command = [sys.executable, "-X", "importtime", "-m", "penex", "predict", model, data]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == len(pd.read_csv(data)) + 1
    assert " torch\n" not in done.stderr
    assert " sklearn\n" not in done.stderr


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
