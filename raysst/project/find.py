"""Finding nearly all rows of one class: the likeliest first, and a test of when to stop."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse, stats
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from raysst.core.arrays import Array, State
from raysst.core.problem import Labeled
from raysst.core.seeds import generator
from raysst.core.settings import Settings
from raysst.core.target import OneOf
from raysst.core.words import words
from raysst.members.features import Features
from raysst.members.lesson import Lesson, Trace
from raysst.members.member import Learner, Member
from raysst.methods.lessons import labeled_lesson
from raysst.project.model import Known, seated
from raysst.project.rows import Rows
from raysst.project.vectors import Vectors

if TYPE_CHECKING:
    from raysst.members.worker import Worker

RECALL, CONFIDENCE = 0.95, 0.95
_PRESUMED = 100  # random unread rows, which are learned as not of the class
_CHARACTERS = 10_000  # of a text, whose words count
_TARGET = OneOf(("the rest", "the class"))


@dataclass(frozen=True, eq=False, kw_only=True)
class Words(Member):
    """A linear SVM on TF-IDF. It reads past the encoder's limit, and knows rare terms exactly."""

    weights: Any  # sparse, (rows, terms)

    def learner(self, worker: "Worker", features: Features | None) -> Learner:
        return _Svm(self.weights)


class _Svm:
    def __init__(self, weights: Any) -> None:
        self._weights = weights
        self.reset(None)

    def reset(self, seed: int | None) -> None:
        self._state = {"weight": np.zeros(self._weights.shape[1], "f"), "bias": np.zeros(1, "f")}

    def learn(self, lesson: Lesson) -> Trace:
        svm = LinearSVC(C=0.1, random_state=0)
        svm.fit(self._weights[lesson.rows], lesson.targets[:, 1], lesson.weights)
        self.load({"weight": svm.coef_[0].astype("f"), "bias": svm.intercept_})
        return Trace(_TARGET.probabilities(self.score(lesson.rows)), 0.0)

    def score(self, rows: Array) -> Array:
        leads = (self._weights @ self._state["weight"])[rows] + self._state["bias"]
        return np.column_stack([0 * leads, leads])

    def embed(self, rows: Array) -> Array:
        return np.asarray(self._weights[rows].toarray())

    def state(self, with_optimizer: bool = False) -> State:
        return self._state

    def load(self, state: State) -> None:
        self._state = state


class Finder:
    def __init__(self, rows: Rows, vectors: Vectors, settings: Settings) -> None:
        self._rows, self._vectors, self._settings = rows, vectors, settings
        self._terms = HashingVectorizer(
            tokenizer=words,
            token_pattern=None,
            ngram_range=(1, 2),
            n_features=1 << 20,
            alternate_sign=False,
            norm=None,
            dtype=np.float32,
        )
        texts = (rows.table["text"] + " " + rows.table["text_pair"]).str[:_CHARACTERS]
        self._tfidf = TfidfTransformer(sublinear_tf=True)
        self._weights = self._tfidf.fit_transform(self._terms.transform(texts))

    def likeliest(self, read: Labeled, unread: Array, description: str) -> Array:
        """The `unread` rows in order. The description counts as one example of the class."""
        vectors, settings = self._vectors, self._settings
        rng = generator(settings.seed, "presumed", len(read))
        presumed = rng.permutation(unread[vectors.known[unread]])[:_PRESUMED]
        learned, wordings = (
            read + Labeled(presumed, 0 * presumed),
            [description] * bool(description),
        )
        labels = np.append(learned.labels, np.ones(len(wordings), int))
        if len(set(labels)) < 2 or not len(presumed):
            return unread
        # The members see a small table, and their heads then score the whole pool.
        dense = np.vstack([vectors.matrix[learned.rows], vectors.of_wordings(wordings)])
        described = self._tfidf.transform(self._terms.transform([description]))[: len(wordings)]
        terms = sparse.vstack([self._weights[learned.rows], described], "csr")
        committee = seated([Known(vectors=dense), Words(weights=terms)], _TARGET, settings)
        lesson = labeled_lesson(Labeled(np.arange(len(labels)), labels), _TARGET, settings, 0)
        committee.reset(dict.fromkeys((0, 1)))
        committee.learn(dict.fromkeys((0, 1), lesson))
        head, svm = committee.snapshot((0, 1))
        by_meaning = (vectors.matrix @ np.diff(head["head.weight"], axis=0)[0])[unread]
        by_words, known = (self._weights @ svm["weight"])[unread], vectors.known[unread]
        leads = _standard(by_words)
        leads[known] = (leads[known] + _standard(by_meaning[known])) / 2
        return np.asarray(unread[np.argsort(-leads, kind="stable")])


def _standard(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() + 1e-9))


def stopping_p(hits: Array, found_before: int, unread: int) -> float:
    """The p-value of a recall below `RECALL` (Callaghan and Müller-Hansen 2020).

    `hits` says which of the rows were of the class, in the order in which they were read. Each run
    of the latest ones is taken as a random sample of what was then unread: a ranking does better.
    """
    enough_missed = int((found := found_before + hits.sum()) / RECALL + 1e-9) + 1 - found
    if enough_missed > unread:
        return 0.0
    sizes = np.append(np.flatnonzero(hits[::-1]), len(hits))  # the longest with 0, 1, ... hits
    within = np.arange(len(sizes))
    return float(stats.hypergeom.cdf(within, unread + sizes, enough_missed + within, sizes).min())


def likely_left(hits: Array, unread: int) -> int | None:
    """From how the hits have thinned out. None until they have."""
    if hits.sum() < 3 or hits.all():
        return None
    turns = np.sqrt(np.arange(1, len(hits) + unread + 1) / len(hits))[:, None]
    trend = LogisticRegression(C=1e3).fit(turns[: len(hits)], hits)
    if trend.coef_[0, 0] >= 0 or not unread:
        return None if unread else 0
    return round(float(trend.predict_proba(turns[len(hits) :])[:, 1].sum()))
