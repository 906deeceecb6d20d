"""Rows a second in one process, on all cores, with each model loaded and warm."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.measure import matmul_rate, seconds_of
from benchmarks.tasks import Case
from raysst.methods.lessons import labeled_lesson
from raysst.model.classifier import Classifier, Headed
from raysst.model.encoder import Encoder
from raysst.model.network import half_precision
from raysst.model.tokens import lengths_of, tokenize
from raysst.workflow.engines import open_committee
from raysst.workflow.train import load_inputs

SCORED, TRAINED = 512, 256


def flops_per_token(encoder: Encoder) -> int:
    """Of a forward pass through the layers' weight matrices. Attention is not counted."""
    return 2 * sum(w.size for name, w in encoder.weights.items() if "layer" in name and w.ndim == 2)


def scoring(case: Case) -> dict[str, float]:
    """From texts to outputs. `fast` is also how a member scores the pool."""
    from sentence_transformers import SentenceTransformer
    from transformers import pipeline

    plan, task, pretrained, _ = load_inputs(case.plan())
    settings, encoder = plan.settings, pretrained.encoder
    texts = list(case.table("pool")["text"][:SCORED])
    peer = SentenceTransformer(settings.model)
    peer.max_seq_length = settings.max_tokens
    limits = {"batch_size": 32, "truncation": True, "max_length": settings.max_tokens}
    head = {"weight": np.zeros((2, encoder.width)), "bias": np.zeros(2)}
    model = partial(Classifier, [Headed(encoder, head)], "ab", task.pairs)
    works: dict[str, Callable[[list[str]], Any]] = {
        "encode": peer.encode,
        "pipeline": partial(pipeline("text-classification", settings.model), **limits),
        "predict": partial(model().probabilities, pairs=None),
        "fast": partial(model(fast=True).probabilities, pairs=None),
    }
    rates = {}
    for name, work in works.items():
        work(texts[:8])
        rates[name] = len(texts) / seconds_of(partial(work, texts))
    tokens = lengths_of(tokenize(encoder.vocabulary.tokenizer(), texts, None)).mean()
    flops = tokens * flops_per_token(encoder)
    peak = {"predict": matmul_rate(), "fast": _quickest_rate()}
    ratios = {f"{name}_to_encode": rates[name] / rates["encode"] for name in peak}
    shares = {f"{name}_share": rates[name] * flops / peak[name] for name in peak}
    return rates | ratios | shares | {f"{name}_gflops": peak[name] / 1e9 for name in peak}


def _quickest_rate() -> float:
    return matmul_rate(dtype=half_precision(torch.device("cpu")))


def fine_tuning(case: Case) -> dict[str, float]:
    """One epoch on labeled rows, in batches of 32."""
    trainer = _trainer(case)
    plan, task, pretrained, _ = load_inputs(case.plan(engine="local", epochs=1, classifiers=1))
    labeled = task.known["labeled"][np.arange(len(task.known["labeled"]))[:TRAINED]]
    with open_committee(task, [pretrained.encoder], plan.settings) as opened:
        committee, blocks = opened.committee, opened.blocks
        lesson = labeled_lesson(labeled, len(task.classes), plan.settings, 0)
        ours = len(labeled) / seconds_of(partial(committee.learn, {0: lesson}))
        tokens = lengths_of(blocks.tokens(labeled.rows, blocks.vocabulary)).mean()
    flops = 3 * tokens * flops_per_token(pretrained.encoder)  # backward takes twice the forward
    share = ours * flops / _quickest_rate()
    return {"trainer": trainer, "raysst": ours, "ratio": ours / trainer, "share": share}


def _trainer(case: Case) -> float:
    import transformers as hf

    settings, table = case.plan().settings, case.tables()["labeled"][:TRAINED]
    labels, names = table["label"].factorize()
    tokenizer = hf.AutoTokenizer.from_pretrained(settings.model)
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        settings.model, num_labels=len(names)
    )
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
            dataloader_pin_memory=torch.cuda.is_available(),
        )
        trainer = hf.Trainer(model, arguments, hf.DataCollatorWithPadding(tokenizer), rows)
        start = time.perf_counter()
        trainer.train()
    return len(rows) / (time.perf_counter() - start)
