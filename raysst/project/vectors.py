"""The features of a project's rows. Each is encoded once, and then kept in the project."""

import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.settings import Settings
from raysst.core.storage import is_uri, local_model, without_secrets
from raysst.core.target import OneOf
from raysst.data.task import Task
from raysst.predict.chunks import Chunking
from raysst.predict.featurizer import Featurizer, load_pretrained
from raysst.predict.tokens import TokenizerSpec, Tokens, spans, tokenize
from raysst.project.rows import Rows
from raysst.project.store import Store
from raysst.train.choices import for_language, for_length
from raysst.train.plan import Plan

if TYPE_CHECKING:
    from raysst.members.worker import Worker

ENCODER_KEYS = ("model", "revision", "pooling", "max_tokens", "chunks", "preset")
_SPAN = 256  # rows. A search waits for the span under way


def chosen_encoder(plan: Plan, task: Task) -> tuple[dict[str, Any], Featurizer]:
    """As a frozen run would choose it. Also what the project stores to load it again."""
    plan, task = for_language(plan, task)
    settings, own_length = plan.settings, "max_tokens" not in plan.named
    with local_model(settings.model) as name:
        reads = settings.revision, settings.pooling, settings.max_tokens
        model = load_pretrained(name, *reads, own_length)
    chunking = for_length(plan, task, model.featurizer.tokenizer)[2]
    featurizer = model.featurizer.cutting(chunking)
    stored = {
        "model": without_secrets(settings.model) if is_uri(settings.model) else settings.model,
        "reads": [model.revision, settings.pooling, featurizer.tokenizer.max_tokens],
        "chunking": asdict(chunking),
        "fingerprint": featurizer.fingerprint,
        "width": featurizer.width,
    }
    return stored, featurizer


@dataclass(frozen=True)
class _Texts:
    """A corpus of a few rows."""

    first: list[str]
    second: list[str] | None
    scored = range(0)

    def texts(self, rows: Array) -> Any:
        raise NotImplementedError("an encoder reads only tokens")

    def tokens(self, rows: Array, tokenizer: TokenizerSpec) -> Tokens:
        second = self.second and [self.second[row] for row in rows]
        texts = [self.first[row] for row in rows]
        return tokenize(tokenizer.load(), texts, second, tokenizer.chunking)

    def spans(self, rows: Array) -> list[Array]:
        return spans(rows)


NO_TEXTS = _Texts([], None)


class Vectors:
    """The encoder is loaded only when there is something new to encode."""

    def __init__(
        self, store: Store, rows: Rows, settings: Settings, featurizer: Featurizer | None
    ) -> None:
        self._store, self._rows, self._settings = store, rows, settings
        self._encoder, self._featurizer = store.fact("encoder"), featurizer
        self._worker: Worker | None = None
        self._encoding = threading.Lock()
        self.matrix = np.zeros((len(rows), self._encoder["width"]), np.float32)
        self.known = np.zeros(len(rows), bool)
        for [at] in store.read("SELECT rowid FROM spans"):
            [(numbers, vectors)] = store.read("SELECT * FROM spans WHERE rowid = ?", at)
            self._take(np.frombuffer(numbers, "<i8"), vectors)

    def encode_next(self) -> None:
        """In the order of the texts' hashes, so that any first part is a sample of the pool."""
        waiting = np.flatnonzero(~self.known)
        self.encode(waiting[np.argsort(self._rows.hashes[waiting], kind="stable")[:_SPAN]])

    def encode(self, rows: Array) -> None:
        for span in spans(rows[~self.known[rows]]):
            texts = self._rows.texts(span)
            pairs = texts["text_pair"].tolist() if self._rows.pairs else None
            vectors = self.of_texts(texts["text"].tolist(), pairs).astype("<f2").tobytes()
            stored = span.astype("<i8").tobytes(), vectors
            self._store.write("INSERT INTO spans VALUES (?, ?)", [stored])
            self._take(span, vectors)

    def of_wordings(self, texts: Sequence[str]) -> Array:
        """Of the classes' names and descriptions."""
        known = dict(self._store.read("SELECT * FROM wordings"))
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            found = [vector.astype("<f2").tobytes() for vector in self.of_texts(new)]
            self._store.write("REPLACE INTO wordings VALUES (?, ?)", zip(new, found, strict=True))
            known |= dict(zip(new, found, strict=True))
        vectors = np.frombuffer(b"".join(known[text] for text in texts), "<f2")
        return vectors.reshape(len(texts), self.matrix.shape[1]).astype(np.float32)

    def of_texts(self, texts: list[str], pairs: list[str] | None = None) -> Array:
        """Through the feature cache."""
        with self._encoding:
            self._worker = worker = self._worker or self._loaded()
            worker.corpus = _Texts(texts, pairs)
            return np.concatenate([worker.features(span) for span in spans(np.arange(len(texts)))])

    def _take(self, rows: Array, vectors: bytes) -> None:
        ours = rows < len(self.known)  # another process may have added rows since
        self.matrix[rows[ours]] = np.frombuffer(vectors, "<f2").reshape(len(rows), -1)[ours]
        self.known[rows[ours]] = True

    def _loaded(self) -> "Worker":
        from raysst.members.worker import Worker
        from raysst.predict.devices import best_device

        stored, featurizer = self._encoder, self._featurizer
        if featurizer is None:
            with local_model(stored["model"]) as name:
                featurizer = load_pretrained(name, *stored["reads"]).featurizer
            if featurizer.fingerprint != stored["fingerprint"]:
                raise InputError(
                    f'The encoder "{stored["model"]}" has changed since the project began. Put it '
                    "back, or name another --model: the labels stay."
                )
        settings, device = (
            replace(self._settings, threads=None),
            best_device(self._settings.gpus != 0),
        )
        worker = Worker(NO_TEXTS, OneOf(()), settings, device)
        worker.hold(featurizer.cutting(Chunking(**stored["chunking"])))
        return worker
