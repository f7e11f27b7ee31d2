import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
import samples

from penex.cli import main
from penex.cli.predictions import write_csv
from penex.cli.text import message

CLASSES = ("=1+1", "<b>, [red]", "-1")


@pytest.fixture
def penex(tmp_path, monkeypatch, capsysbinary):
    """Runs the command line in this process, beside a table. Returns its exit status and output."""
    monkeypatch.chdir(tmp_path)
    samples.table(classes=CLASSES).to_csv("data.csv", index=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["penex", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsysbinary.readouterr().out.decode()

    return run


def test_inspect(penex):
    status, shown = penex("inspect data.csv")
    assert status == 0
    assert "<b>, [red]" in shown
    description = json.loads(penex("inspect data.csv --json --drop noise")[1])
    assert description["rows"] == 300
    assert (
        description["classes"] == samples.table(classes=CLASSES)["label"].value_counts().to_dict()
    )
    assert description["columns"] == {"size": "number", "colour": "category"}


def test_fit_then_predict(penex):
    assert penex("fit data.csv --out model --epochs 8 --trials 1")[0] == 0
    status, written = penex("predict model data.csv")
    rows = list(csv.DictReader(io.StringIO(written)))
    assert status == 0
    truth = samples.table(classes=("'=1+1", *CLASSES[1:]))["label"]
    assert ([row["prediction"] for row in rows] == truth).mean() > 0.97
    assert all(
        sum(float(row[f"p_{name}"]) for name in CLASSES) == pytest.approx(1, abs=1e-5)
        for row in rows
    )


def test_predict_copies_identifiers_as_text(penex):
    assert penex("fit data.csv --out model --epochs 1 --trials 1")[0] == 0
    new = samples.table()[:4]
    for ids, shown in [
        (["007", "1e3", "12345678901234567890123", "1.50"], None),
        (["=A1", 'a,"b"', None, "é"], ["'=A1", 'a,"b"', "", "é"]),
    ]:
        new.assign(Ticket=ids).to_csv("new.csv", index=False)
        rows = csv.DictReader(io.StringIO(penex("predict model new.csv --id ticket")[1]))
        plain = csv.DictReader(io.StringIO(penex("predict model new.csv")[1]))
        assert list(rows) == [{"id": id} | row for id, row in zip(shown or ids, plain, strict=True)]
    assert "did you mean 'Ticket'" in penex("predict model new.csv --id tickets")[0]
    assert "not a table" in penex("predict model . --id ticket")[0]


def test_fit_says_what_it_made_of_the_data_in_any_terminal(penex, monkeypatch):
    frame = samples.table()
    frame.loc[299, "label"] = "猫"
    frame.to_csv("data.csv", index=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "cp1252"))
    assert penex("fit data.csv --out model --epochs 1 --trials 1")[0] == 0
    assert rb"Classes without training rows: '\u732b'" in shown.getvalue()


def test_escape_sequences_in_names_reach_the_terminal_as_text(penex, monkeypatch):
    frame = samples.table(classes=("\x1b[2Ja", "\x9bb", "c")).assign(**{"\x1b]0;title": 1})
    frame.to_csv("data.csv", index=False)
    shown = penex("inspect data.csv")[1] + penex("fit data.csv --out m --epochs 1 --trials 1")[1]
    shown += penex("inspect data.csv --target \x1b[31m")[0]
    (terminal := io.BytesIO()).isatty = lambda: True
    write_csv([pd.DataFrame({"prediction": ["\x1b[2Ja"], "p_\x1b[2Ja": [1.0]})], terminal)
    shown += terminal.getvalue().decode()
    assert r"\x1b[2Ja" in shown
    assert not {"\x1b", "\x9b"} & set(shown)


def test_options_are_shown_as_flags():
    said = message("pass `date_order=dmy` or `fine_tune`, not `price`")
    assert said == "pass --date-order dmy or --fine-tune, not `price`"


def test_an_unforeseen_error_gets_one_line_too(penex, monkeypatch):
    monkeypatch.setattr("penex.workflows.inspect.describe", lambda dataset: 1 / 0)
    assert "unexpected ZeroDivisionError" in penex("inspect data.csv")[0]


@pytest.mark.parametrize("name", ["plain.png", "a,b.png", 'q".png', "a;=1.png", "é.png"])
def test_file_names_survive_the_csv(name):
    frames = [
        pd.DataFrame({"file": [each], "prediction": ["x"], "p_x": [1.0]}) for each in ("@a", name)
    ]
    write_csv(frames, file := io.BytesIO())
    assert pd.read_csv(io.BytesIO(file.getvalue()))["file"].tolist() == ["'@a", name]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare data.csv --target lable", "label"),
        ("compare data.csv --target size", "continuous"),
        ("compare missing.csv", "missing.csv"),
        ("compare data.csv --trials 99", "--trials must be from 1 to 12"),
        ("compare data.csv --label-noise 20", "--label-noise"),
        ("compare data.csv --device abacus", "--device abacus is not available"),
        ("compare data.csv --scheduler nonsense://127.0.0.1:1", "No Dask scheduler"),
        ("fit data.csv --out data.csv", "already exists"),
        ("fit data.csv --out model --seed 20240131120000", "--seed must be from 0 to"),
        ("fit data.csv", "--out"),
        ("compare data.csv --trails 3", "--trails"),
        ("inspect /dev/null", "is a pipe or a device"),
        ("predict . data.csv", "is not a model"),
    ],
)
def test_a_mistake_gets_one_line(penex, tmp_path, line, cause):
    said, shown = penex(line)
    assert cause in said
    assert "\n" not in said
    assert not shown
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["data.csv"]


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "penex", "compare", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--label-noise" in done.stdout
    assert not any(f" {name}\n" in done.stderr for name in ("torch", "numpy", "pandas"))


def test_resumes_after_a_full_disk_an_interrupt_and_a_kill(penex, tmp_path):
    line = "compare data.csv --epochs 10 --trials 6 --seeds 2 --out run"

    def command_after(setup):  # not by preexec_fn, whose fork is unsafe once JAX is loaded
        code = f"import resource, signal; {setup}; from penex.cli import main; main()"
        return [sys.executable, "-c", code, *line.split()]

    def fits():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("run/fits/*.safetensors")}

    small_files = command_after("resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))")
    full = subprocess.run(small_files, capture_output=True, text=True)
    assert full.returncode == 1
    assert "File too large" in full.stderr
    assert "Traceback" not in full.stderr

    # A shell's background jobs inherit an order to ignore interrupts.
    command = command_after("signal.signal(signal.SIGINT, signal.default_int_handler)")
    for stop, status in [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)]:
        before = fits()
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as run:
            while fits() == before and run.poll() is None:
                time.sleep(0.01)
            (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)
            # The pipe closes only when the workers have ended too.
            assert "Traceback" not in run.communicate(timeout=60)[1]
        assert run.returncode == status

    before = fits()
    status, shown = penex(line)
    assert status == 0
    assert "Verdict:" in shown
    assert before.items() < fits().items()
    assert penex(line.replace("run", "straight"))[0] == 0
    resumed, straight = (
        json.loads((tmp_path / name / "results.json").read_text()) for name in ("run", "straight")
    )
    assert resumed["protocols"] == straight["protocols"]


def test_of_two_fits_into_one_folder_one_is_refused_and_the_model_is_whole(penex, tmp_path):
    command = [sys.executable, "-m", "penex", "fit", "data.csv", "--out", "model", "--workers", "1"]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen([*command, "--epochs", "4", "--trials", "1"], **options) for _ in "ab"]
    (won, _), (lost, said) = sorted((run.wait(), run.communicate()[1]) for run in runs)
    assert (won, lost) == (0, 1)
    assert "Another penex is using" in said or "already exists" in said
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "model"]
    assert len(penex("predict model data.csv")[1].splitlines()) == 301


def test_the_flag_that_a_message_names_for_a_missing_header_works(penex):
    frame = samples.table()[["size", "label"]]
    frame.loc[0, "label"] = "rare"
    frame.to_csv("data.csv", index=False, header=False)
    assert "--no-header" in penex("inspect data.csv")[0]
    assert "rare" in penex("inspect data.csv --no-header")[1]
