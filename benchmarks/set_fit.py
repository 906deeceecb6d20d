"""SetFit on the labeled rows, with raysst's encoder and length limit and its own defaults."""

import tempfile
import time

import numpy as np
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from benchmarks.measure import record
from benchmarks.tasks import Case, cases_in, parser_of
from raysst.data.label_sets import LabelSets
from raysst.data.labels import Classes


def measure(case: Case, steps: int) -> None:
    tables, settings = case.tables(), case.plan().settings
    several, labeled, test = case.several, tables["labeled"], tables["test"]
    cells = labeled["label"].str.split(",").explode() if several else labeled["label"]
    classes = (LabelSets if several else Classes)(sorted(set(cells)))
    columns = case.columns.get("text_column", ["text"])
    texts, unseen = (rows[columns].agg("\n\n".join, axis=1).tolist() for rows in (labeled, test))
    rows = Dataset.from_dict({"text": texts, "label": classes.encode(labeled, "").tolist()})
    # The other peers' head. SetFit's own does not balance the classes, which macro-F1 punishes.
    head = {"C": 10, "max_iter": 2000, "class_weight": "balanced"}
    strategy = "one-vs-rest" if several else None
    model = SetFitModel.from_pretrained(
        settings.model, head_params=head, multi_target_strategy=strategy
    )
    model.model_body.max_seq_length = settings.max_tokens
    with tempfile.TemporaryDirectory() as scratch:
        quiet = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False}
        arguments = TrainingArguments(scratch, max_steps=steps, seed=case.seed, **quiet)
        start = time.perf_counter()
        Trainer(model, arguments, rows).train()
        seconds = time.perf_counter() - start
    predicted = np.asarray(model.predict(unseen, use_labels=False))
    scores = classes.target.scores(classes.encode(test, ""), predicted)
    figures = {"points": case.points(scores), "accuracy": 100 * scores["accuracy"]}
    figures |= {"micro": 100 * scores["micro_f1"]} if several else {}
    record("setfit", **case.name, entry=f"{steps} steps", **figures, seconds=seconds)


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("--steps", type=int, default=-1, help="default: a whole epoch of pairs")
    flags = parser.parse_args()
    for case in cases_in(flags):
        measure(case, flags.steps)
