"""Fine-tune a text classifier with PENEX, and use it in a pipeline.

    python examples/transformers_example.py TEXTS.csv FOLDER [MODEL]

The file has the columns "text" and "label". The model is saved in FOLDER.
"""

import csv
import sys
from pathlib import Path

import transformers

from penex.hf import Trainer  # in place of transformers.Trainer

file, folder, name = [*sys.argv[1:], "sentence-transformers/all-MiniLM-L6-v2"][:3]
with Path(file).open(encoding="utf-8", newline="") as lines:
    rows = list(csv.DictReader(lines))
classes = sorted({row["label"] for row in rows})

tokenizer = transformers.AutoTokenizer.from_pretrained(name)
model = transformers.AutoModelForSequenceClassification.from_pretrained(
    name, id2label=dict(enumerate(classes))
)
examples = [
    {**tokenizer(row["text"], truncation=True, max_length=64), "label": classes.index(row["label"])}
    for row in rows
]
arguments = transformers.TrainingArguments(folder, learning_rate=1e-4, save_strategy="no")
trainer = Trainer(model, arguments, train_dataset=examples, processing_class=tokenizer)
trainer.train()
trainer.save_model()

# The saved model is an ordinary one, which needs no penex.
classify = transformers.pipeline("text-classification", folder, truncation=True, max_length=64)
print(classify("A text that it has not seen."))
