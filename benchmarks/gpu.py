"""Each fast path against the plain one, on a random BERT-base and random texts: no download.

It runs through the in-process committee, on a GPU where there is one.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import BertConfig, BertModel, BertTokenizer

from benchmarks.measure import matmul_rate, record, seconds_of
from benchmarks.speed.throughput import flops_per_token
from raysst.members.local import LocalCommittee
from raysst.members.member import Network
from raysst.methods.lessons import labeled_lesson
from raysst.predict.devices import best_device, half_precision
from raysst.predict.tokens import lengths_of
from raysst.train.committees import open_committee
from raysst.train.plan import resolve
from raysst.train.run import load_inputs

WORDS = [f"w{number}" for number in range(30_000)]
PATHS = {"plain": {"mixed_precision": False}, "default": {}, "compiled": {}}


def table(rows: int, seed: int) -> pd.DataFrame:
    rng, words = np.random.default_rng(seed), np.array(WORDS)
    texts = [" ".join(rng.choice(words, length)) for length in rng.integers(8, 127, rows)]
    return pd.DataFrame({"text": texts, "label": np.arange(rows) % 4})


def save_random_bert(folder: Path) -> None:
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    BertTokenizer(vocab={w: at for at, w in enumerate(vocabulary)}).save_pretrained(folder)
    BertModel(BertConfig()).save_pretrained(folder)


def measure(path: str, folder: str, rows: int) -> dict[str, float]:
    tables = {"labeled": table(rows, 0), "unlabeled": table(rows, 1)[["text"]], "model": folder}
    fixed = {"engine": "local", "classifiers": 1, "epochs": 1, "frozen_share": 0}
    plan, task, pretrained, _ = load_inputs(resolve("rst", tables | fixed | PATHS[path]))
    device, pool, featurizer = best_device(), task.usable.rows, pretrained.featurizer
    with open_committee(task, featurizer.tokenizer, plan.settings) as (committee, blocks):
        assert isinstance(committee, LocalCommittee)
        committee.seat([Network(featurizer=featurizer)])
        committee.reset({0: 0})
        if path == "compiled":
            committee.workers[0].encoder.body.compile(dynamic=True)
        lesson = labeled_lesson(task.known["labeled"], task.target, plan.settings, 0)
        works = partial(committee.learn, {0: lesson}), partial(committee.score, {0: pool})
        first = sum(map(seconds_of, works))  # warms up, and compiles
        learning, scoring = map(seconds_of, works)
        flops = lengths_of(blocks.tokens(pool, featurizer.tokenizer)).sum() * flops_per_token(
            featurizer
        )
    rate = matmul_rate(device, None if path == "plain" else half_precision(device))
    figures = {"learned_a_second": rows / learning, "scored_a_second": rows / scoring}
    figures |= {"scoring_share": flops / scoring / rate, "warm_up": first - learning - scoring}
    if device.type == "cuda":
        figures["gib"] = torch.cuda.max_memory_allocated() / 2**30
        torch.cuda.reset_peak_memory_stats()
    record("gpu", path=path, device=str(device), **figures)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8192)
    parser.add_argument("--paths", nargs="+", choices=list(PATHS), default=list(PATHS))
    flags = parser.parse_args()
    os.environ["RAYSST_CACHE"] = ""
    with tempfile.TemporaryDirectory() as scratch:
        save_random_bert(Path(scratch))
        for name in flags.paths:
            measure(name, scratch, flags.rows)
