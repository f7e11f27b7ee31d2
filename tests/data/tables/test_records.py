import json

import numpy as np
import pytest

from penex.data import load, stream


def test_json_fields_may_be_mixed_absent_or_nested(write):
    records = [{"x": 1, "label": 1}, {"x": "2.5", "label": "b", "tags": [1]}, {"label": 1.0}]
    dataset = load(write("\n".join(map(json.dumps, records)), "a.jsonl"))
    np.testing.assert_array_equal(dataset.inputs["x"], [1, 2.5, np.nan])
    assert (dataset.classes, list(dataset.origin.left_out)) == (["1", "b"], ["tags"])


@pytest.mark.parametrize("first", [2**53 + 1, 2**63 + 1, 2**70 + 1, "2024-01-31"])
def test_identifiers_come_back_as_written(first, write):
    ids = [first, 0.5 if first == 2**53 + 1 else first]
    records = [{"ref": ref, "x": x, "label": x} for x, ref in enumerate(ids)]
    for path in (
        write(json.dumps(records), "a.json"),
        write("\n".join(map(json.dumps, records)), "a.jsonl"),
    ):
        dataset = load(path, id="ref")
        (batch,) = stream(path, dataset.schema, id="ref")
        assert dataset.origin.rows["id"].tolist() == batch.names == list(map(str, ids))


def test_nan_and_escapes_as_python_writes_them(write):
    records = [{"x": float("nan"), "label": 'say "1"\\'}, {"x": -1e-3, "label": "é"}]
    dataset = load(write(json.dumps(records), "a.json"))
    np.testing.assert_array_equal(dataset.inputs["x"], [np.nan, -1e-3])
    assert dataset.classes == ['say "1"\\', "é"]
