"""Fine-tuning's rows a second in one process, on all cores, with each model loaded and warm."""

import tempfile
from functools import partial

import numpy as np
import torch

from benchmarks.measure import matmul_rate, seconds_of
from benchmarks.tasks import Case
from raysst.members.member import Network
from raysst.methods.lessons import labeled_lesson
from raysst.predict.devices import half_precision
from raysst.predict.featurizer import Featurizer
from raysst.predict.tokens import lengths_of
from raysst.train.committees import open_committee
from raysst.train.run import load_inputs

TRAINED = 256
CPU = torch.device("cpu")


def flops_per_token(encoder: Featurizer) -> int:
    """Of a forward pass through the layers' weight matrices. Attention is not counted."""
    return 2 * sum(w.size for name, w in encoder.weights.items() if "layer" in name and w.ndim == 2)


def fine_tuning(case: Case) -> dict[str, float]:
    """The second of two epochs, in batches of 32, with frozen embeddings and the same precision."""
    trainer = _trainer(case)
    plan, task, pretrained, _ = load_inputs(
        case.plan(engine="local", epochs=1, classifiers=1, teacher="none", frozen_share=0)
    )
    labeled = task.known["labeled"][np.arange(len(task.known["labeled"]))[:TRAINED]]
    featurizer = pretrained.featurizer
    with open_committee(task, featurizer.tokenizer, plan.settings) as (committee, blocks):
        committee.seat([Network(featurizer=featurizer)])
        lesson = labeled_lesson(labeled, task.target, plan.settings, 0)
        committee.learn({0: lesson})
        ours = len(labeled) / seconds_of(partial(committee.learn, {0: lesson}))
        tokens = lengths_of(blocks.tokens(labeled.rows, pretrained.featurizer.tokenizer)).mean()
    flops = 3 * tokens * flops_per_token(pretrained.featurizer)  # backward takes twice the forward
    share = ours * flops / matmul_rate(dtype=half_precision(CPU))
    return {"trainer": trainer, "raysst": ours, "ratio": ours / trainer, "share": share}


def _trainer(case: Case) -> float:
    import transformers as hf

    settings, table = case.plan().settings, case.tables()["labeled"][:TRAINED]
    labels, names = table["label"].factorize()
    tokenizer = hf.AutoTokenizer.from_pretrained(settings.model)
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        settings.model, num_labels=len(names)
    )
    model.get_input_embeddings().requires_grad_(False)
    rows = [
        {**tokenizer(text, truncation=True, max_length=settings.max_tokens), "labels": int(label)}
        for text, label in zip(table["text"], labels, strict=True)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        arguments = hf.TrainingArguments(
            scratch,
            num_train_epochs=1,
            per_device_train_batch_size=32,
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
            bf16=half_precision(CPU) is not None,
            train_sampling_strategy="group_by_length",
        )
        trainer = hf.Trainer(model, arguments, hf.DataCollatorWithPadding(tokenizer), rows)
        trainer.train()
        return len(rows) / seconds_of(trainer.train)
