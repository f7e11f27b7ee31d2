"""What is cached or stored is reused for the same request, and for no other."""

from dataclasses import replace

import numpy as np
import samples

from penex.data import load
from penex.data.splits import make_fit_splits
from penex.learners.frontends import Pixels, Pretrained
from penex.learners.mlp import MLP
from penex.learners.tasks import Task
from penex.options import Computing
from penex.runs.run import open_run
from penex.runs.store import open_store
from penex.training.examples import Targets


def test_kept_features_serve_a_later_run_with_the_same_frontend(tmp_path):
    data = load(samples.image_folder(tmp_path / "images", each=6))

    def is_computed(side):
        said = []
        options = {"progress": lambda *state: said.append(state), "keep_features": True}
        with (
            open_store(tmp_path / "run", {}) as store,
            open_run(store, data, Computing(), **options) as run,
        ):
            expected = data.inputs.read(np.arange(12), side)
            np.testing.assert_array_equal(run.features(Pixels(side)), expected)
        return bool(said)

    assert [is_computed(side) for side in (8, 8, 16)] == [True, False, True]


def test_a_fits_key_covers_all_that_decides_it_and_not_the_other_trials(tmp_path):
    labels = np.arange(50) % 2
    first, second = make_fit_splits(labels, np.arange(50), members=2)
    trial, other = MLP().trials()[:2]
    task = Task(MLP(), Targets(2), first, (trial, other), "model")
    assert replace(task, trials=(trial,)).key(trial) == task.key(trial)

    backbone = samples.text_backbone(tmp_path)
    changes = [
        {"learner": MLP(dropout=0)},
        {"learner": MLP(frontend=Pretrained(backbone))},
        {"targets": Targets(2, weights=np.ones(50))},
        {"targets": Targets(2, soft=np.eye(2, dtype="float32")[labels])},
        {"split": replace(second, seed=first.seed)},
        {"split": replace(first, labels=1 - labels)},
        {"output": "history"},
    ]
    keys = [task.key(trial), task.key(other), *(replace(task, **c).key(trial) for c in changes)]
    samples.text_backbone(tmp_path, "t5")  # another network under the same name
    keys.append(replace(task, learner=MLP(frontend=Pretrained(backbone))).key(trial))
    assert len(set(keys)) == len(keys)
