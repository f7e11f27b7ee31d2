"""What the Trainer reports and saves means what it does under cross-entropy."""

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from hf import tiny

from penex.hf import Seq2SeqTrainer


def log_loss(name, net, data):
    return pytest.approx(F.cross_entropy(*tiny.predictions(name, net, data)).item(), rel=1e-5)


@pytest.mark.parametrize("name", tiny.TASKS)
def test_eval_loss_is_the_log_loss_per_target(name, tmp_path):
    net, data = tiny.model(name), tiny.examples(name)
    run = tiny.trainer(
        net,
        data,
        tmp_path,
        eval_strategy="steps",
        per_device_eval_batch_size=3,
        label_smoothing_factor=0.2,
    )
    run.train()
    assert run.state.log_history[1]["eval_loss"] == log_loss(name, net, data)
    assert run.evaluate(data[:5])["eval_loss"] == log_loss(name, net, data[:5])


def test_generating_in_evaluation(tmp_path):
    net, data = tiny.model("t5"), tiny.examples("t5")
    run = tiny.trainer(
        net,
        data,
        tmp_path,
        Seq2SeqTrainer,
        predict_with_generate=True,
        per_device_eval_batch_size=3,
    )
    tiny.assert_step_descends(run, tiny.formula(*tiny.predictions("t5", net, data)))
    result = run.predict(data, max_length=4)
    batch = hf.default_data_collator(data)
    generated = net.generate(
        batch["input_ids"], attention_mask=batch["attention_mask"], max_length=4
    )
    assert result.predictions[:, :4].tolist() == generated.tolist()
    assert result.metrics["test_loss"] == log_loss("t5", net, data)


def test_plain_pipeline_gives_the_frequencies_in_the_data(tmp_path):
    counts = {"red": [5, 2, 1], "blue": [1, 1, 6]}
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *counts]
    tokenizer = hf.BertTokenizer({word: index for index, word in enumerate(words)})
    data = [
        {**tokenizer(word), "labels": label}
        for word in counts
        for label, count in enumerate(counts[word])
        for _ in range(count)
    ]
    run = tiny.trainer(
        tiny.model("sequence"),
        data,
        tmp_path,
        options={"alpha": 0.5, "processing_class": tokenizer},
        per_device_train_batch_size=len(data),
        max_steps=120,
        optim="adamw_torch",
        learning_rate=0.01,
    )
    run.train()
    run.save_model()

    assert not any(b"penex" in file.read_bytes() for file in tmp_path.iterdir())
    classify = hf.pipeline("text-classification", str(tmp_path), top_k=None)
    for word, answers in zip(counts, classify(list(counts)), strict=True):
        scores = [answer["score"] for answer in sorted(answers, key=lambda each: each["label"])]
        assert scores == pytest.approx((torch.tensor(counts[word]) / 8).tolist(), abs=0.01)
