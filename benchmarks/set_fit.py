"""SetFit on the labeled rows, with raysst's encoder and length limit and its own defaults."""

import tempfile
import time

import numpy as np
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from transformers import TrainerCallback

from benchmarks.measure import record, seconds_of
from benchmarks.tasks import Case, cases_in, parser_of
from raysst.data.label_sets import LabelSets
from raysst.data.labels import Classes

_PROBE = 6  # steps, to time one


class _Clock(TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *_: object, **__: object) -> None:
        self.ends.append(time.perf_counter())


def measure(case: Case, seconds: float) -> None:
    """With as many steps as fit into these seconds, so that its rate decays to nothing in time."""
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

    def trained(steps: int) -> tuple[SetFitModel, float, float]:
        """Also the seconds in all, and those of the later half of the steps."""
        model = SetFitModel.from_pretrained(
            settings.model, head_params=head, multi_target_strategy=strategy
        )
        model.model_body.max_seq_length = settings.max_tokens
        quiet = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False}
        with tempfile.TemporaryDirectory() as scratch:
            arguments = TrainingArguments(scratch, max_steps=steps, seed=case.seed, **quiet)
            clock = _Clock()
            whole = seconds_of(Trainer(model, arguments, rows, callbacks=[clock]).train)
        return model, whole, clock.ends[-1] - clock.ends[steps // 2 - 1]

    steps = round(seconds / (trained(_PROBE)[2] / (_PROBE // 2)))
    model, seconds, _ = trained(steps)
    predicted = np.asarray(model.predict(unseen, use_labels=False))
    scores = classes.target.scores(classes.encode(test, ""), predicted)
    figures = {"points": case.points(scores), "accuracy": 100 * scores["accuracy"]}
    figures |= {"micro": 100 * scores["micro_f1"]} if several else {}
    record("setfit", **case.name, entry=f"{steps} steps", **figures, seconds=seconds)


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("--seconds", type=float, required=True, help="the time to train for")
    flags = parser.parse_args()
    for case in cases_in(flags):
        measure(case, flags.seconds)
