"""A fitted model, judged: the verdict, the scores, the audit, and how far it may be trusted."""

from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import counts, same, strata
from raysst.core.problem import Labeled
from raysst.core.seeds import generator
from raysst.core.settings import COMMITTEE, DS, LABELS_ONLY, Settings
from raysst.data.pool import text_hashes
from raysst.data.task import Task
from raysst.evaluate import summary, verdict
from raysst.evaluate.audit import Audit, audit_of, predicted_findings
from raysst.evaluate.counting import Checked, Validation
from raysst.evaluate.disputes import disputed_among
from raysst.evaluate.estimate import Estimate, agreement, estimate_for
from raysst.evaluate.fitted import Fitted
from raysst.evaluate.labeler import labeler_on
from raysst.evaluate.mistakes import mislabeled_in, mistakes_in
from raysst.evaluate.reliability import calibration_error
from raysst.evaluate.scores import Gain, scores_of
from raysst.evaluate.suggestions import label_next
from raysst.evaluate.verdict import Compared, Verdict
from raysst.predict.novelty import NoveltyDetector
from raysst.predict.predictor import Predictor
from raysst.predict.recall import Recall
from raysst.predict.risk import SelectiveRisk


class Evaluation:
    """Each part is worked out when it is first asked for."""

    def __init__(self, fitted: Fitted, task: Task, settings: Settings) -> None:
        self.fitted, self.task, self.settings = fitted, task, settings
        self.models, self.held, whole = fitted.shipped.models, fitted.held, fitted.whole
        assert whole.stated is not None
        assert whole.out_of_scope is not None
        self.target, self._shares, self._scope = whole.target, whole.stated, whole.out_of_scope
        self._trusted = bool(whole.labeled) or "dev" in task.scored  # the validation labels
        self.pair = settings.method, LABELS_ONLY if LABELS_ONLY in self.models else DS

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {name: estimate_for(name, self.fitted, self.weights) for name in self.models}

    @cached_property
    def disputed(self) -> tuple[Array, Array, float]:
        """Rows, each model's class for them (n, 2), and the share of the pool they stand for."""
        rows = self.fitted.shipped.held.probed
        distinct = self.task.grouped(Labeled(rows, 0 * rows)).distinct().rows
        ours, theirs = (
            self.estimates[name].decided(self.models[name].on(rows)) for name in self.pair
        )
        share, once = float(np.mean(~same(ours, theirs))), np.isin(rows, distinct)
        ours, theirs = ours[once], theirs[once]
        chosen = disputed_among(ours, theirs, generator(self.settings.seed, "disputed"))
        return distinct[chosen], np.stack([ours[chosen], theirs[chosen]], 1), share

    @cached_property
    def verdict(self) -> Verdict:
        if not (self._trusted or self.task.noisy):
            return verdict.unmeasured(
                *self.pair, agreement(self.fitted), "test" in self.task.scored
            )
        rows = self._validated(*self.pair)
        return verdict.verdict_on(rows, *self.pair, len(self.disputed[0]), self.settings.seed)

    @cached_property
    def audit(self) -> Audit:
        outcome, method, kept = self.fitted.shipped.outcome, self.settings.method, self.verdict.kept
        problem, findings = outcome.problem, outcome.findings
        if findings is None:
            logits = self.models[method].on(problem.pool.rows)
            findings = predicted_findings(self.estimates[method].probabilities(logits), problem)
        _, right = self._outcomes(method)
        audit = audit_of(findings, problem, self.task, right if self._trusted else right[:0])
        model, estimate = self.models[kept], self.estimates[kept]
        audit = audit.with_answers(
            model.rows, estimate.probabilities(model.logits), estimate.target
        )
        # Labels-only was never meant to use the pool.
        return replace(audit, warnings=[]) if method == LABELS_ONLY else audit

    @cached_property
    def label_next(self) -> pd.DataFrame:
        kept, flagged = self.verdict.kept, self._scope.flagged
        rows, probabilities = self._sample(kept)
        rng = generator(self.settings.seed, "first clean rows")
        return label_next(
            rows,
            probabilities,
            self.models[kept].features,
            self.estimates[kept].target,
            np.searchsorted(rows, flagged[np.isin(flagged, rows)]),
            self.disputed[0],
            None if self.fitted.whole.labeled else rng,
        )

    def predictor(self, name: str) -> Predictor:
        """The calibration goes into each head, so that it holds without raysst too."""
        model, estimate, (rows, pool) = self.models[name], self.estimates[name], self._sample(name)
        classifiers = [replace(own, head=estimate.head(own.head)) for own in model.classifiers]
        target, chances = estimate.target, self._scope.chances_of(rows)
        entropy, rng = target.uncertainty(pool), generator(self.settings.seed, "familiar")
        groups = self.task.grouped(Labeled(rows, rows)).groups
        novelty = NoveltyDetector.of(model.features, entropy, chances, groups, rng)
        answerable = novelty.unfamiliar(model.features, entropy) <= novelty.most_answered
        held = (*self._outcomes(name), self.weights)
        confidence, right, weights = (column[: None if self._trusted else 0] for column in held)
        surest, by_itself = target.confidence(pool), "dev" in self.task.scored
        risk = SelectiveRisk.of(confidence, right, weights, surest, chances, answerable, by_itself)
        recall = Recall.of(*self._held_out(name))
        return Predictor(
            classifiers, target, self.task.pairs, risk, novelty, recall, columns=self.task.columns
        )

    def validation(self, name: str) -> Validation | None:
        """None, unless the validation rows are trusted, and seem to be a random sample."""
        truth, held, theirs, ours = self._held_out(name)
        if not len(truth) or self._shares.source != "labeled" or self._scope.share:
            return None
        task, model, pool = self.task, self.models[name], self.task.pool
        texts = np.concatenate([text_hashes(table.records) for table in task.tables.values()])
        digest, labeled = pool.text_hashes[~pool.empty].sum(), texts[: len(task.known["labeled"])]
        offset, doubt = (ours - theirs).mean(0), (ours - theirs).var(0) / len(ours)
        rows = Checked(truth, held + offset, self._copies, texts[self.held.rows.rows])
        mean = self.estimates[name].probabilities(model.logits).mean(0)
        return Validation(rows, mean, doubt, np.array([digest, np.append(labeled, digest).sum()]))

    def _held_out(self, name: str) -> tuple[Array, Array, Array, Array]:
        """Trusted validation rows' targets and probabilities, by models that had not learned them.

        Then the probabilities of some pool rows, by those models and by the saved one.
        """
        held, estimate = self.held, self.estimates[name]
        if not (held.rows and self._trusted):
            return (np.empty((0, len(self.target))),) * 4
        validated, read = self._for_held(name), held.read_by(name)
        return (
            self.target.encode(held.rows.labels),
            validated.probabilities(held.logits[name]),
            validated.probabilities(held.on_probed[name][:, read]),
            estimate.probabilities(self.models[name].on(held.probed[read])),
        )

    @property
    def scored(self) -> tuple[Labeled, dict[str, Array]]:
        """The rows that the run reports on, and each model's logits for them."""
        if "test" in self.task.scored:
            return self.task.scored["test"], {k: v.test for k, v in self.models.items()}
        return self.held.rows, self.held.logits

    @property
    def calibration(self) -> dict[str, tuple[Array, Array]]:
        """The kept model's confidence in the scored rows, and which it gets right."""
        (rows, logits), kept = self.scored, self.verdict.kept
        own, right = self._for_scored(kept), same(self.predicted(kept), rows.labels)
        after = own.target.confidence(own.probabilities(logits[kept]))
        before = self.target.confidence(self.target.ensemble(logits[kept]))
        return {"before": (before, right), "after": (after, right)}

    def predicted(self, name: str) -> Array:
        """A model's labels for the scored rows."""
        return self._for_scored(name).decided(self.scored[1][name])

    def _for_scored(self, name: str) -> Estimate:
        return self.estimates[name] if "test" in self.task.scored else self._for_held(name)

    def _for_held(self, name: str) -> Estimate:
        """The validated models' logits have a scale of their own."""
        return self.estimates[name].validated or self.estimates[name]

    def _held_answers(self, name: str) -> Array:
        return self._for_held(name).decided(self.held.logits[name])

    def metrics(self) -> dict[str, Any]:
        task, outcome, kept = self.task, self.fitted.shipped.outcome, self.verdict.kept
        scored_on = next((role for role in ("test", "dev") if role in task.scored), "held-out")
        rows, errors = self.scored[0], {}
        if rows:
            errors = {f"error_{k}": calibration_error(*v) for k, v in self.calibration.items()}
        metrics = {
            "method": self.settings.method,
            "kept": kept,
            "scored_on": scored_on if rows else "none",
            **self._scores(),
            "scores_measure": "quality" if self._trusted or scored_on == "test" else "agreement",
            "scores_describe": self._describe_scores(scored_on, rows),
            "verdict": asdict(self.verdict) | {"contradiction": self._contradiction()},
            "labels": task.classes.names,
            "multi_label": self.target.several,
            "decided": [*task.decided, *self._length()],
            "rows": {role: len(known) for role, known in task.known.items()}
            | {"pool": len(self.fitted.whole.pool), "suggested": int(task.suggested.sum())},
            "stopped": outcome.stopped,
            "shares": summary.shares_used(self._shares, task.classes.names),
            "out_of_scope": summary.scope_found(self._scope, self.fitted.whole.pool),
            "calibration": {"temperature": self.estimates[kept].temperature} | errors,
        }
        metrics |= self.audit.summary | self._committee() | self._labeler()
        said = summary.headline(metrics), summary.next_step(metrics, self._trusted)
        return metrics | dict(zip(("headline", "next"), said, strict=True))

    @property
    def mistakes(self) -> dict[str, pd.DataFrame]:
        """The model's on the scored rows, and the labels' on the validation rows, if trusted."""
        (rows, logits), estimate = self.scored, self._for_scored(self.verdict.kept)
        held, found = self.held, {}
        if rows and (self._trusted or "test" in self.task.scored):
            probabilities = estimate.probabilities(logits[self.verdict.kept])
            found = mistakes_in(rows, probabilities, estimate.target)
        if held.rows and self._trusted:
            each = {k: self._for_held(k).probabilities(v) for k, v in held.logits.items()}
            targets = {k: self._for_held(k).target for k in each}
            found["mislabeled"] = mislabeled_in(held.rows, each, targets, self.verdict.kept)
        return found

    @cached_property
    def weights(self) -> Array:
        """Of the validation rows."""
        return np.asarray(self._by_class[strata(self.held.rows.labels)] * self._copies)

    @cached_property
    def _copies(self) -> Array:
        """A group of copies is scored once, but it is as much of the traffic as it has rows."""
        whole = self.fitted.whole
        return self.held.rows.copies_in(self.task.scored.get("dev") or whole.labeled or whole.pool)

    @cached_property
    def _by_class(self) -> Array:
        return self._shares.weights_for(np.repeat(self.held.rows.labels, self._copies, 0))

    def _sample(self, name: str) -> tuple[Array, Array]:
        """The pool rows whose features are known, and the model's probabilities for them."""
        model = self.models[name]
        return model.rows[model.sampled], self.estimates[name].probabilities(
            model.logits[:, model.sampled]
        )

    def _scores(self) -> dict[str, Any]:
        """Those of the commonest class stand beside them."""
        (rows, logits), target, seed = self.scored, self.target, self.settings.seed
        if not rows:
            return {"scores": {}, "majority": {}}
        tested = "test" in self.task.scored
        weights, none = np.ones(len(rows)) if tested else self.weights, Gain.none(target)
        gains = {name: none if tested else self.estimates[name].gain for name in logits}
        commonest = int(np.argsort(-self._shares.values)[0])
        always = target.decide(np.eye(len(target))[[commonest] * len(rows)])
        majority = scores_of(rows.labels, always, weights, target, none, seed)
        return {
            "scores": {
                name: scores_of(rows.labels, self.predicted(name), weights, target, gain, seed)
                | target.ranking_scores(
                    rows.labels, self._for_scored(name).probabilities(logits[name]), weights
                )
                for name, gain in gains.items()
            },
            "majority": majority | {"label": target.names[commonest]},
        }

    def _labeler(self) -> dict[str, Any]:
        """On the test rows, if the noisy table has them, or else on the validation rows."""
        choices = [(self.scored[0], self.predicted, "test rows")] * ("test" in self.task.scored)
        choices += [(self.held.rows, self._held_answers, self.fitted.held_are)] * self._trusted
        for rows, answers_of, rows_are in choices if self.task.noisy else ():
            said = {name: answers_of(name) for name in self.models if rows}
            if found := labeler_on(self.task, rows, said, self.verdict.kept, rows_are):
                return found
        return {}

    def _length(self) -> list[str]:
        if not self.task.long:
            return []
        tokenizer = self.models[self.verdict.kept].classifiers[0].featurizer.tokenizer
        most, size = tokenizer.chunking.most, f"{tokenizer.max_tokens} tokens"
        read = f"up to {most} chunks of {size}: that did better than the first alone"
        if most == 1:
            read = f"a text's first {size}: more did no better"
        return [f"The model reads {read} on the labeled rows. The setting chunks overrules that."]

    def _committee(self) -> dict[str, Any]:
        """Whether the model and its teachers together beat the kept model."""
        if COMMITTEE not in self.models:
            return {}
        better, sentence = False, "There are too few clean rows to judge the committee."
        if len(self.held.rows) >= verdict.FEWEST_ROWS and self._trusted:
            rows = self._validated(COMMITTEE, self.verdict.kept)
            gap = rows.gap(self.settings.seed)
            better = gap.outcome == "better"
            sentence = "The committee is not clearly better than the kept model."
            if better:
                sentence = (
                    f"The committee beats the kept model by {gap.describe(rows.measure)}. It is "
                    "slower: to predict with it, add --use committee."
                )
        return {"committee": {"better": better, "sentence": sentence}}

    def _outcomes(self, name: str) -> tuple[Array, Array]:
        """Each validation row's calibrated confidence, and whether it is right."""
        estimate, logits, rows = self.estimates[name], self.held.logits[name], self.held.rows
        right = same(self._held_answers(name), rows.labels) if rows else np.empty(0, bool)
        return estimate.target.confidence(estimate.probabilities(logits)), right

    def _describe_scores(self, scored_on: str, rows: Labeled) -> str:
        if not rows:
            return "No row could be held out to score on."
        sentence = f"Measured on {len(rows):,} {scored_on} rows, with the finished models."
        if scored_on == "held-out" and not self._trusted:
            sentence = f"Agreement with {len(rows):,} noisy labels that neither model learned."
        elif scored_on == "held-out":
            sentence = (
                f"Estimated from {len(rows):,} {self.fitted.held_are}, and from how the saved "
                "models, which have also learned those, differ on the pool."
            )
        if scored_on != "test" and np.ptp(self._by_class):
            sentence += " The rows are weighted to the pool's shares."
        if absent := int((counts(rows.labels, len(self.target)) == 0).sum()):
            sentence += f" Classes that have no such row, and are not in macro-F1: {absent:,}."
        return sentence + " Accuracy counts rows with all labels right." * self.target.several

    def _validated(self, *names: str) -> Compared:
        """Two models on the validation rows."""
        labels = self.held.rows.labels
        ours, theirs = map(self._held_answers, names)
        present = counts(labels, len(self.target)) > 0
        gains = [self.estimates[name].gain.by_class[2, present].sum() for name in names]
        return Compared(
            labels,
            ours,
            theirs,
            self._by_class,
            self.fitted.held_are,
            noisy=not self._trusted,
            by_saved_models="dev" in self.task.scored or not self._trusted,
            copies=self._copies,
            gain=float((gains[0] - gains[1]) / max(present.sum(), 1)),
            target=self.target,
        )

    def _contradiction(self) -> str | None:
        if "test" not in self.task.scored:
            return None
        (ours, theirs), weights = map(self.predicted, self.pair), np.ones(len(self.target))
        test = Compared(
            self.scored[0].labels, ours, theirs, weights, "test rows", target=self.target
        )
        return verdict.contradiction(self.verdict, self.settings.method, test, self.settings.seed)
