"""A fitted model, judged: the verdict, the scores, the audit, and how far it may be trusted."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import counts, same, strata
from raysst.core.problem import Labeled, OutOfScope, Shares
from raysst.core.seeds import generator
from raysst.core.settings import COMMITTEE, DS, LABELS_ONLY, WITH_TEACHERS, Settings
from raysst.data.task import Task
from raysst.evaluate import teaching
from raysst.evaluate.audit import Audit, audit_of, predicted_findings
from raysst.evaluate.disputes import disputed_among
from raysst.evaluate.fitted import Fitted
from raysst.evaluate.intervals import Difference
from raysst.evaluate.labeler import labeler_on
from raysst.evaluate.mistakes import mistakes_in
from raysst.evaluate.reliability import calibration_error
from raysst.evaluate.suggestions import label_next
from raysst.evaluate.verdict import (
    FEWEST_ROWS,
    Compared,
    Verdict,
    contradiction,
    unmeasured,
    verdict_on,
)
from raysst.methods.calibration import fit_temperature
from raysst.predict.novelty import NoveltyDetector
from raysst.predict.predictor import Predictor
from raysst.predict.risk import SelectiveRisk


class Evaluation:
    """Each part is worked out when it is first asked for."""

    def __init__(self, fitted: Fitted, task: Task, settings: Settings) -> None:
        self.fitted, self.task, self.settings = fitted, task, settings
        self.target, whole = fitted.whole.target, fitted.whole
        assert whole.stated is not None
        assert whole.out_of_scope is not None
        self._shares, self._scope = whole.stated, whole.out_of_scope
        self._trusted = bool(whole.labeled) or "dev" in task.scored  # the validation labels
        self.pair = settings.method, LABELS_ONLY if LABELS_ONLY in fitted.models else DS

    @cached_property
    def temperatures(self) -> dict[str, float]:
        labels = self.fitted.validation.labels
        return {
            name: fit_temperature(logits, labels, self.target, self.weights, cautious=True)
            for name, logits in self.fitted.logits.items()
        }

    def probabilities(self, name: str, logits: Array) -> Array:
        """Calibrated, from that model's logits."""
        return self.target.ensemble(logits, self.temperatures[name])

    def on_pool(self, name: str) -> Array:
        """A model's probabilities for its sample of the pool."""
        return self.probabilities(name, self.fitted.models[name].sample)

    @cached_property
    def disputed(self) -> tuple[Array, Array, float]:
        """Rows, each model's class for them (n, 2), and the share of the pool they stand for."""
        samples, unlearned = (
            [self.fitted.models[k].rows for k in self.pair],
            self.fitted.outcome.unlearned,
        )
        rows = reduce(np.intersect1d, [*samples, unlearned] if len(unlearned) else samples)
        ours, theirs = (
            self.target.decide(self.on_pool(name))[np.isin(sample, rows)]
            for name, sample in zip(self.pair, samples, strict=True)
        )
        chosen = disputed_among(ours, theirs, generator(self.settings.seed, "disputed"))
        predicted = np.stack([ours[chosen], theirs[chosen]], 1)
        return rows[chosen], predicted, float(np.mean(~same(ours, theirs)))

    @cached_property
    def verdict(self) -> Verdict:
        if not (self._trusted or self.task.noisy):
            return unmeasured(*self.pair, tested="test" in self.task.scored)
        rows = self._validated(*self.pair)
        return verdict_on(rows, *self.pair, len(self.disputed[0]), self.settings.seed)

    @cached_property
    def audit(self) -> Audit:
        fitted, method = self.fitted, self.settings.method
        problem, findings = fitted.outcome.problem, fitted.outcome.findings
        if findings is None:
            assert fitted.pool is not None
            findings = predicted_findings(self.probabilities(method, fitted.pool), problem)
        _, right = self._outcomes(fitted.logits[method], fitted.validation)
        audit = audit_of(findings, problem, self.task, right if self._trusted else right[:0])
        # Labels-only was never meant to use the pool.
        return replace(audit, warnings=[]) if method == LABELS_ONLY else audit

    @cached_property
    def label_next(self) -> pd.DataFrame:
        kept, flagged = self.verdict.kept, self._scope.flagged
        rows = self.fitted.models[kept].rows
        outliers = np.searchsorted(rows, flagged[np.isin(flagged, rows)])
        rng = generator(self.settings.seed, "first clean rows")
        return label_next(
            rows,
            self.on_pool(kept),
            self.fitted.models[kept].features,
            self.target,
            outliers,
            self.disputed[0],
            None if self.fitted.whole.labeled else rng,
        )

    def predictor(self, name: str) -> Predictor:
        """The temperature goes into each head, so the model is calibrated without raysst too."""
        model, temperature = self.fitted.models[name], self.temperatures[name]
        classifiers = [
            replace(classifier, head={k: v / temperature for k, v in classifier.head.items()})
            for classifier in model.classifiers
        ]
        pool, chances = self.on_pool(name), self._scope.chances_of(model.rows)
        entropy, rng = self.target.uncertainty(pool), generator(self.settings.seed, "familiar")
        groups = self.task.grouped(Labeled(model.rows, model.rows)).groups
        novelty = NoveltyDetector.of(model.features, entropy, chances, groups, rng)
        answerable = novelty.unfamiliar(model.features, entropy) <= novelty.most_answered
        held = self._outcomes(self.fitted.logits[name], self.fitted.validation, temperature)
        trusted = (column[: None if self._trusted else 0] for column in (*held, self.weights))
        confidence, right, weights = trusted
        surest, by_itself = self.target.confidence(pool), "dev" in self.task.scored
        risk = SelectiveRisk.of(confidence, right, weights, surest, chances, answerable, by_itself)
        return Predictor(
            classifiers, self.target, self.task.pairs, risk, novelty, columns=self.task.columns
        )

    @property
    def scored(self) -> tuple[Labeled, dict[str, Array]]:
        """The rows that the run reports on, and each model's logits for them."""
        if "test" in self.task.scored:
            return self.task.scored["test"], {k: v.test for k, v in self.fitted.models.items()}
        return self.fitted.validation, self.fitted.logits

    @property
    def calibration(self) -> dict[str, tuple[Array, Array]]:
        """The kept model's confidence in the scored rows, and which it gets right."""
        (rows, logits), kept = self.scored, self.verdict.kept
        temperatures = {"before": 1.0, "after": self.temperatures[kept]}
        return {when: self._outcomes(logits[kept], rows, t) for when, t in temperatures.items()}

    def predicted(self, name: str) -> Array:
        """A model's labels for the scored rows."""
        return self.target.decide(self.probabilities(name, self.scored[1][name]))

    def metrics(self) -> dict[str, Any]:
        task, outcome, verdict = self.task, self.fitted.outcome, self.verdict
        (rows, logits), kept = self.scored, verdict.kept
        scored_on = next((role for role in ("test", "dev") if role in task.scored), "held-out")
        # The verdict's rows are scored just as it weighs them.
        weights = np.ones(len(rows)) if scored_on == "test" else self.weights
        scores, errors = {}, {}
        if len(rows):
            scores = {
                k: self.target.scores(rows.labels, self.predicted(k), weights) for k in logits
            }
            errors = {f"error_{k}": calibration_error(*v) for k, v in self.calibration.items()}
        return (
            {
                "method": self.settings.method,
                "kept": kept,
                "scored_on": scored_on if len(rows) else "none",
                "scores": scores,
                "scores_describe": self._describe_scores(scored_on, rows),
                "verdict": asdict(verdict) | {"contradiction": self._contradiction()},
                "labels": task.classes.names,
                "multi_label": self.target.several,
                "decided": [*task.decided, *self._length()],
                "rows": {role: len(known) for role, known in task.known.items()}
                | {"pool": len(outcome.problem.pool), "suggested": int(task.suggested.sum())},
                "stopped": outcome.stopped,
                "shares": _described(self._shares, task.classes.names),
                "out_of_scope": _counted(self._scope, outcome.problem.pool),
                "calibration": {"temperature": self.temperatures[kept]} | errors,
            }
            | self.audit.summary
            | self._teaching(weights)
            | self._labeler()
        )

    @property
    def mistakes(self) -> dict[str, pd.DataFrame]:
        """None, unless some validation rows have trusted labels."""
        rows, logits = self.fitted.validation, self.fitted.logits
        if not (rows and self._trusted):
            return {}
        each = {name: self.probabilities(name, logits[name]) for name in logits}
        return mistakes_in(rows, each, self.verdict.kept, self.target)

    def _labeler(self) -> dict[str, Any]:
        """On the test rows, if the noisy table has them, or else on the validation rows."""
        fitted, kept = self.fitted, self.verdict.kept
        choices = [(*self.scored, "test rows")] * ("test" in self.task.scored)
        choices += [(fitted.validation, fitted.logits, fitted.validation_is)] * self._trusted
        for rows, logits, rows_are in choices if self.task.noisy else ():
            said = {k: self.target.decide(self.probabilities(k, logits[k])) for k in logits if rows}
            if found := labeler_on(self.task, rows, said, kept, rows_are):
                return found
        return {}

    def _length(self) -> list[str]:
        if not self.task.long:
            return []
        tokenizer = self.fitted.models[self.verdict.kept].classifiers[0].featurizer.tokenizer
        most, size = tokenizer.chunking.most, f"{tokenizer.max_tokens} tokens"
        read = f"up to {most} chunks of {size}: that did better than the first alone"
        if most == 1:
            read = f"a text's first {size}: more did no better"
        return [f"The model reads {read} on the labeled rows. The setting chunks overrules that."]

    def _teaching(self, weights: Array) -> dict[str, Any]:
        """`weights` are the scored rows'. The advice rests on the verdict's rows alone."""
        fitted, settings, (rows, logits) = self.fitted, self.settings, self.scored
        if COMMITTEE not in fitted.models:
            return {}

        def gap(ours: str, theirs: str) -> Difference:
            return self._validated(ours, theirs).gap(settings.seed)

        def score(predicted: Array) -> float:
            return float(self.target.scores(rows.labels, predicted, weights)["macro_f1"])

        pool = {name: model.sample for name, model in fitted.models.items()}
        encoders = settings.encoders[settings.classifiers - 1 :]
        found = teaching.members(encoders, self.target, score, logits, pool)
        if len(fitted.validation) < FEWEST_ROWS or not self._trusted:
            sentence = "There are too few clean rows to say what the teachers added."
            return {"committee": found | {"gains": {}, "better": False, "sentence": sentence}}
        gains = teaching.gains(gap, settings.method, self.verdict.kept, WITH_TEACHERS in pool)
        return {"committee": found | gains}

    @cached_property
    def _copies(self) -> Array:
        """A group of copies is scored once, but it is as much of the traffic as it has rows."""
        whole = self.fitted.whole
        return self.fitted.validation.copies_in(
            self.task.scored.get("dev") or whole.labeled or whole.pool
        )

    @cached_property
    def _by_class(self) -> Array:
        return self._shares.weights_for(np.repeat(self.fitted.validation.labels, self._copies, 0))

    @cached_property
    def weights(self) -> Array:
        """Of the validation rows."""
        weights: Array = self._by_class[strata(self.fitted.validation.labels)] * self._copies
        return weights

    def _outcomes(
        self, logits: Array, rows: Labeled, temperature: float = 1.0
    ) -> tuple[Array, Array]:
        """Each row's confidence, and whether it is right."""
        probabilities = self.target.ensemble(logits, temperature)
        right = same(self.target.decide(probabilities), rows.labels) if rows else np.empty(0, bool)
        return self.target.confidence(probabilities), right

    def _describe_scores(self, scored_on: str, rows: Labeled) -> str:
        if not rows:
            return "No row could be held out to score on."
        sentence = f"Measured on {len(rows):,} {scored_on} rows, with the finished models."
        if scored_on == "held-out" and not self._trusted:
            sentence = f"Agreement with {len(rows):,} noisy labels that neither model learned."
        elif scored_on == "held-out":
            sentence = (
                f"Measured on {len(rows):,} {self.fitted.validation_is}, with models trained "
                "without them. The saved model has also learned those rows."
            )
        if scored_on != "test" and np.ptp(self._by_class):
            sentence += " The rows are weighted to the pool's shares."
        if absent := int((counts(rows.labels, len(self.target)) == 0).sum()):
            sentence += f" Classes that have no such row, and are not in macro-F1: {absent:,}."
        return sentence + " Accuracy counts rows with all labels right." * self.target.several

    def _validated(self, *names: str) -> Compared:
        """Two models on the validation rows."""
        fitted = self.fitted
        ours, theirs = (self.target.decide(self.probabilities(k, fitted.logits[k])) for k in names)
        return Compared(
            fitted.validation.labels,
            ours,
            theirs,
            self._by_class,
            fitted.validation_is,
            noisy=not self._trusted,
            by_saved_models="dev" in self.task.scored or not self._trusted,
            copies=self._copies,
        )

    def _contradiction(self) -> str | None:
        if "test" not in self.task.scored:
            return None
        (ours, theirs), weights = map(self.predicted, self.pair), np.ones(len(self.target))
        test = Compared(self.scored[0].labels, ours, theirs, weights, "test rows")
        return contradiction(self.verdict, self.settings.method, test, self.settings.seed)


def _counted(scope: OutOfScope, pool: Labeled) -> dict[str, Any]:
    left_out = int(np.isin(scope.flagged, pool.rows, invert=True).sum())
    sentence = "The labeled rows show no sign of missing a part of the pool."
    if scope.share:
        sentence = (
            f"About {scope.share:.0%} of the pool is unlike the labeled rows, and may belong to no "
            "class. Held-out scores do not cover that part. "
            + f"Rows kept out of training for it: {left_out:,}. " * bool(left_out)
            + 'label-next.csv has some: give each its class, a new one, or "other".'
        )
    return {"share": scope.share, "left_out": left_out, "sentence": sentence}


def _described(shares: Shares, names: Sequence[str]) -> dict[str, Any]:
    source = {
        "estimated": "estimated from the pool",
        "labeled": "the labeled rows'",
        "given": "given",
        "noisy": "the noisy labels'",
        "names": "a guess",
    }
    largest = [
        f"{names[code]} {shares.values[code]:.0%}" for code in np.argsort(-shares.values)[:6]
    ]
    return {
        "from": shares.source,
        "values": dict(zip(names, map(float, shares.values), strict=True)),
        "sentence": f"The class shares are {source[shares.source]}"
        + (f", as {shares.why}" if shares.why else "")
        + f": {', '.join(largest)}{', and so on' * (len(names) > 6)}.",
    }
