import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from penex.data import describe, fingerprint, load, stream
from penex.errors import InputError


def test_a_partitioned_folder(frame, tmp_path, write):
    frame = frame.sort_values("label", ignore_index=True)
    frame.to_parquet(tmp_path / "set", partition_cols=["label"])
    write("", "set/_SUCCESS")
    dataset = load(tmp_path / "set")
    assert fingerprint(dataset) == fingerprint(load(frame))
    assert sum(len(batch.inputs) for batch in stream(tmp_path / "set", dataset.schema)) == 60


def test_files_may_name_their_part_and_must_fit_together(frame, tmp_path):
    frame[:40].to_parquet(tmp_path / "train-0.parquet")
    frame[40:].to_parquet(tmp_path / "test-0.parquet")
    assert describe(load(tmp_path))["parts"] == {"train": 40, "test": 20}
    frame.drop(columns="town").to_parquet(tmp_path / "train-1.parquet")
    with pytest.raises(InputError, match=r"Only some files .* 'town'"):
        load(tmp_path)


def test_rarer_types(tmp_path):
    columns = {
        "view": pa.array(["u", "v", "u", "u"], pa.string_view()),
        "half": pa.array(np.array([0.5, 1, 2, 4], np.float16)),
        "bytes": pa.array([b"u"] * 4, pa.binary_view()),
        "label": pa.array(["a", "b", None, "a"], pa.string_view()),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    inputs = load(tmp_path / "a.parquet").inputs
    assert inputs.to_dict("list") == {"view": ["u", "v", "u"], "half": [0.5, 1, 4]}
