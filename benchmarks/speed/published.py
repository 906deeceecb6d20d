"""RST on its published schedule, as one would first write it: one process, 32 bits, no sorting.

A whole run takes hours. So two short rounds are timed, for the cost of learning a row and of
scoring one, and those costs are summed over the schedule until the pool is used up.
"""

import time
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.tasks import Case
from raysst.methods.selection import selection_score

MEMBERS, SAMPLE, EPOCHS, STEP, BATCH, LAMBDA, TEMPERATURE = 2, 0.7, 3, 100, 32, 0.3, 2.0
TIMED_ROUNDS, TIMED_POOL, TIMED_LABELS = 2, 78, 46  # a member's sample is then one full batch


class _Loop:
    def __init__(self, name: str, max_tokens: int, classes: int) -> None:
        self.name, self.classes = name, classes
        self.tokenizer = AutoTokenizer.from_pretrained(name, model_max_length=max_tokens)
        self.rng = np.random.default_rng(0)
        self.seconds, self.rows = {"learn": 0.0, "score": 0.0}, {"learn": 0, "score": 0}

    def forward(self, model: Any, texts: Any) -> Tensor:
        batch = self.tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        return model(**batch).logits

    def score(self, model: Any, texts: Any) -> Tensor:
        start = time.perf_counter()
        with torch.no_grad():
            batches = [texts[at : at + BATCH] for at in range(0, len(texts), BATCH)]
            logits = torch.cat([self.forward(model.eval(), batch) for batch in batches])
        self._count("score", len(texts), start)
        return logits

    def learn(self, model: Any, texts: Any, *terms: tuple[float, float, Tensor]) -> None:
        """Each term is a weight, a temperature and targets."""
        start, optimizer = time.perf_counter(), torch.optim.Adam(model.parameters(), 2e-5)
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(texts)).split(BATCH):
                logits = self.forward(model.train(), texts[batch.numpy()])
                sum(w * cross_entropy(logits / t, y[batch]) for w, t, y in terms).backward()
                optimizer.step()
                optimizer.zero_grad()
        self._count("learn", EPOCHS * len(texts), start)

    def member(self, texts: Any, labels: Tensor, guessed: Any, logits: Tensor) -> Any:
        model = AutoModelForSequenceClassification.from_pretrained(
            self.name, num_labels=self.classes
        )
        own, theirs = (
            self.rng.permutation(len(x))[: int(SAMPLE * len(x))] for x in (texts, guessed)
        )
        terms = [(1.0, 1.0, labels[own])]
        if len(theirs):
            soft = (logits[theirs] / TEMPERATURE).softmax(-1)
            self.learn(model, guessed[theirs], (1.0, TEMPERATURE, soft))
            earlier = (self.score(model, texts[own]) / TEMPERATURE).softmax(-1)
            terms = [(1 - LAMBDA, 1.0, labels[own]), (LAMBDA, TEMPERATURE, earlier)]
        self.learn(model, texts[own], *terms)
        return model

    def _count(self, kind: str, rows: int, start: float) -> None:
        self.seconds[kind] += time.perf_counter() - start
        self.rows[kind] += rows


def estimated_seconds(case: Case) -> float:
    tables, settings = case.tables(), case.plan().settings
    codes, names = tables["labeled"]["label"].factorize()
    texts, labels = tables["labeled"]["text"].to_numpy(), torch.tensor(codes)
    pool = tables["unlabeled"]["text"].to_numpy()
    loop = _Loop(settings.model, settings.max_tokens, len(names))
    left, guessed, stored = pool[:TIMED_POOL], pool[:0], torch.empty(0, len(names))
    for _ in range(TIMED_ROUNDS):
        few = texts[:TIMED_LABELS], labels[:TIMED_LABELS]
        models = (loop.member(*few, guessed, stored) for _ in range(MEMBERS))
        logits = torch.stack([loop.score(model, left) for model in models])
        order = np.argsort(-selection_score(logits.softmax(-1).numpy(), 1e-4))
        best, rest = np.split(order, [min(TIMED_LABELS, len(left) - 1)])
        guessed, stored = np.append(guessed, left[best]), torch.cat([stored, logits.mean(0)[best]])
        left = left[rest]

    learned, scored, have = EPOCHS * (len(texts) + len(pool)), 0.0, 0  # the final classifier
    while have < len(pool):
        learned += MEMBERS * EPOCHS * SAMPLE * (len(texts) + have)
        scored += MEMBERS * (len(pool) - have + SAMPLE * len(texts) * bool(have))
        have += _step(len(texts) + have)
    cost = {kind: loop.seconds[kind] / loop.rows[kind] for kind in loop.rows}
    return learned * cost["learn"] + scored * cost["score"]


def _step(training_rows: int) -> int:
    return min(STEP, max(1, training_rows // 10))
