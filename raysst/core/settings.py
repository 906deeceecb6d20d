"""Every setting, with its default, bounds and meaning. `raysst.train.plan` checks them."""

import sys
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, ClassVar, Literal

LABELS_ONLY, DS, DISTILLED = "labels-only", "ds", "wct-distilled"
"""The models that a run may hold beside its method's."""

COMMITTEE = "committee"
"""The method's model, together with a head on every teacher."""

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""The default encoder for texts that are not English."""

MULTILINGUAL_BY_PRESET = {
    "default": MULTILINGUAL,
    "best": "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
}

WHOLE = 8
"""The chunks that are read of a long text, if its start is not enough."""

_WITHHOLD = "The share of the pool, up to 600 rows, that no model learns."
_MPNET = "sentence-transformers/all-mpnet-base-v2"


def _setting(default: Any, description: str, **bounds: float) -> Any:
    return field(default=default, metadata={"description": description, **bounds})


_IN_ROUNDS = frozenset({"closing_epochs", "closing_rate", "mix", "curriculum", "stage_decay"})
_IN_TUNING = {"probe", "frozen_share", "tune_embeddings", "learning_rate", "weight_decay"}
_IN_TUNING |= {"batch_size", "epochs"}
_IDLE = {
    "none": _IN_ROUNDS | _IN_TUNING,
    "once": _IN_ROUNDS,
    "every-round": frozenset({"pool_c", "closing_c"}),
}


@dataclass(frozen=True)
class Settings:
    """What both methods share."""

    family: ClassVar[str]

    method: str = _setting("rst", "What trains: a paper's method, or a baseline.")
    model: str = _setting("intfloat/e5-small-v2", "The encoder: a name or folder.")
    revision: str | None = _setting(None, "The model's commit on the hub.")
    teacher: tuple[str, ...] = _setting((_MPNET,), "Frozen encoders that join the committee.")
    teacher_rows: int | None = _setting(
        None, "The pool rows that teachers read. Unset: by method and classes.", ge=1
    )
    tuning: Literal["none", "once", "every-round"] = _setting("once", "When the encoder learns.")
    seed: int = _setting(0, "Decides every random draw.", ge=0, lt=2**32)
    classifiers: int = _setting(2, "Members that read the model's own encoder.", ge=1, le=64)
    max_tokens: int = _setting(128, "The tokens in a chunk of text.", ge=8, le=8192)
    chunks: int | None = _setting(
        None, "The most chunks read of a text. Unset: the labeled rows choose.", ge=1, le=256
    )
    pooling: Literal["auto", "mean", "cls"] = _setting(
        "auto", "The encoder's own, the tokens' mean, or the first token."
    )
    probe: bool = _setting(True, "Start fine-tuning from a fitted head, not a random one.")
    balance: bool = _setting(True, "Weight rows so that every class counts equally.")
    frozen_share: float = _setting(
        0.35, "The lower share of a BERT's layers that never learns.", ge=0, lt=1
    )
    tune_embeddings: bool = _setting(False, "Fine-tune the token embeddings, and so every layer.")
    mixed_precision: bool = _setting(True, "16 bits where native, and 8 for teachers on a CPU.")
    quick_kernels: bool = _setting(True, "On a CPU, use quicker products, softmax and dropout.")
    learning_rate: float = _setting(1e-4, "Adam's peak rate in fine-tuning.", gt=0, le=1)
    weight_decay: float = _setting(0.0, "AdamW's, on matrices only.", ge=0, le=1)
    batch_size: int = _setting(32, "Rows in a fine-tuning step.", ge=1)
    epochs: int = _setting(4, "Epochs on the labeled rows alone.", ge=1)
    closing_epochs: int = _setting(2, "Epochs on the labeled rows after the pool.", ge=1)
    closing_rate: float = _setting(0.5, "The share of the learning rate in those epochs.", gt=0)
    labeled_c: float | None = _setting(
        None, "A head's inverse L2 strength on labeled rows. Unset: by mode and classes.", gt=0
    )
    pool_c: float = _setting(1.0, "The same on the pool, times sqrt(classes / 2).", gt=0)
    closing_c: float = _setting(0.2, "The same in the final fit on the labeled rows.", gt=0)
    lambda_: float = _setting(0.3, "Eq. 1: the weight on what the pool taught.", ge=0, le=1)
    temperature: float = _setting(2.0, "The temperature of distillation and of Eq. 1.", gt=0)
    align: bool = _setting(True, "Shift pool predictions to the pool's class shares.")
    shares: str | dict[str | int, float] = _setting("auto", "auto, labeled, or LABEL=0.9,...")
    class_names: bool = _setting(True, "With few labels, learn the classes' names as rows.")
    folds: int = _setting(6, "Cross-validation folds of a frozen run.", ge=2, le=20)
    holdout: float = _setting(
        0.2, "The labeled share that validates networks or trials.", gt=0, le=0.5
    )
    withhold: float = _setting(0.2, _WITHHOLD, ge=0, le=0.5)
    engine: Literal["ray", "local"] = _setting("ray", "Ray actors, or everything in one process.")
    gpus: int | None = _setting(None, "GPUs to use. Unset: those the cluster has or can add.", ge=0)
    threads: int | None = _setting(None, "Threads a member. Unset: its share of the node.", ge=1)
    wait_minutes: float = _setting(20.0, "How long members wait for room on the cluster.", gt=0)

    @property
    def frozen(self) -> bool:
        return self.tuning == "none"

    @property
    def tunes_once(self) -> bool:
        return self.tuning == "once"

    def has_student(self, has_clean_rows: bool) -> bool:
        """An encoder that learns the committee's labels. WCT with clean rows gains nothing."""
        return (
            self.tunes_once and bool(self.teacher) and (self.method == "rst" or not has_clean_rows)
        )

    @property
    def stops_early(self) -> bool:
        return False

    @property
    def most_scored(self) -> int:
        return sys.maxsize

    @property
    def idle(self) -> frozenset[str]:
        """The settings that have no effect, given the others."""
        return _IDLE[self.tuning] | (set() if self.teacher else {"teacher_rows"})

    @property
    def encoders(self) -> list[str]:
        """A short name for each member's encoder. The teachers come last."""
        names = [self.model] * self.classifiers + list(self.teacher)
        return [PurePath(name.partition("?")[0]).name.partition("@")[0] for name in names]


@dataclass(frozen=True)
class RstSettings(Settings):
    family: ClassVar[str] = "rst"

    reselect: bool = _setting(True, "Heads choose all their pseudo-labels anew in each round.")
    rounds: int = _setting(5, "The most rounds of pseudo-labeling.", ge=1)
    step: int | None = _setting(None, "Rows added a round (K). Unset: by `rounds`.", ge=1)
    pool_share: float = _setting(1.0, "The share of the pool to pseudo-label.", gt=0, le=1)
    sample: float = _setting(0.7, "Each member's share of both training sets.", gt=0, le=1)
    pool_epochs: int = _setting(1, "Epochs on each round's pseudo-labels.", ge=1)
    mix: float = _setting(0.2, "The share of rows moved to another round's turn.", ge=0, le=1)
    curriculum: bool = _setting(True, "Distil the newest round first. Off: all in one shuffle.")
    stage_decay: bool = _setting(False, "The rate warms up and decays within each round's stage.")
    augment: float | None = _setting(
        None, "Distil nothing: add hard pseudo-labels to the labels, at this weight.", gt=0
    )
    score: Literal["hybrid", "entropy", "confidence"] = _setting(
        "hybrid", "What ranks the pool: Eq. 2, or the mean prediction's entropy or confidence."
    )
    alpha: float = _setting(0.1, "Eq. 2: the smoothing term.", gt=0)
    min_confidence: float = _setting(0.0, "No row below this is pseudo-labeled.", ge=0, le=1)
    quotas: bool = _setting(True, "Select rows in the pool's class shares.")
    sharpen: float = _setting(4.0, "Multiplies the stored logits.", gt=0)
    rehearse: float = _setting(3.0, "The weight of few labeled rows within distillation.", ge=0)
    max_scored: int = _setting(50_000, "The most pool rows scored in a round.", ge=1)
    max_pseudo_labels: int = _setting(20_000, "The most rows ever pseudo-labeled.", ge=1)

    @property
    def idle(self) -> frozenset[str]:
        return super().idle | {"reselect" if self.tuning == "every-round" else "pool_epochs"}

    @property
    def most_scored(self) -> int:
        return min(self.max_scored, int(self.max_pseudo_labels / self.pool_share))

    @property
    def reselects(self) -> bool:
        """A network would pay for it with a pass over the whole pool in every round."""
        return self.reselect and self.tuning != "every-round"


@dataclass(frozen=True)
class WctSettings(Settings):
    family: ClassVar[str] = "wct"

    method: str = _setting("wct", "What trains: a paper's method, or a baseline.")
    pool_c: float = _setting(2.0, "The same on the pool, times sqrt(classes / 2).", gt=0)
    pool_epochs: int = _setting(4, "Epochs of co-training on the noisy rows.", ge=1)
    records: int = _setting(1, "How often step 1 stops to record the noisy rows.", ge=1)
    weights: Literal["opposed", "confidence", "random", "none"] = _setting(
        "opposed", "c - v and c + v by turns; c alone (cc); either at random (WST-R); or 1."
    )
    exchange: bool = _setting(True, "Train on another member's weights. Off: WST.")
    split_clean: bool = _setting(False, "Give each member its own share of the clean rows.")
    mix_clean: bool = _setting(False, "Add the clean rows to co-training (cvh).")
    correct: bool = _setting(True, "Model the noise, and relabel what a weight takes away.")
    noise_prior: float = _setting(0.1, "The pull of that model towards uniform noise.", ge=0)
    cross_fit: bool = _setting(True, "Judge each row by a member that has not learned it.")
    withhold: float = _setting(0.1, _WITHHOLD, ge=0, le=0.5)
    patience: int | None = _setting(None, "Stop after this many epochs with no gain.", ge=1)
    distill: bool = _setting(False, "Also distil the ensemble into one model.")

    @property
    def stops_early(self) -> bool:
        return self.patience is not None

    @property
    def cross_fits(self) -> bool:
        """Cross-fitting needs another member to do the judging."""
        return self.cross_fit and self.exchange and self.classifiers > 1


@dataclass(frozen=True)
class PretrainSettings:
    family: ClassVar[str] = "pretrain"

    model: str = _setting(Settings.model, "The encoder to start from.")
    revision: str | None = _setting(None, "The model's commit on the hub.")
    seed: int = _setting(0, "Decides every random draw.", ge=0, lt=2**32)
    max_tokens: int = _setting(128, "Longer texts are cut to this many tokens.", ge=8, le=8192)
    epochs: int = _setting(3, "Epochs on the pool.", ge=1)
    learning_rate: float = _setting(5e-5, "AdamW's peak rate.", gt=0, le=1)
    batch_size: int = _setting(32, "Rows in a step, over all workers together.", ge=1)
    mask_share: float = _setting(0.15, "The share of tokens to guess.", gt=0, lt=1)
    checkpoint_steps: int = _setting(100, "Steps between checkpoints.", ge=1)
    mixed_precision: bool = _setting(True, "Train in bfloat16 where it is native.")
    workers: int | None = _setting(None, "Workers. Unset: one a GPU or node.", ge=1, le=1024)
    gpus: int | None = _setting(None, "GPUs to use. Unset: those the cluster has.", ge=0)
    threads: int | None = _setting(None, "Threads a worker. Unset: its share of the node.", ge=1)


ENDLESS = 10**6
"""Rounds enough to use up any pool."""

_BEST = {
    "model": "intfloat/e5-base-v2",
    "teacher": (_MPNET, "sentence-transformers/all-MiniLM-L12-v2"),
    "max_tokens": 256,
    "learning_rate": 5e-5,
}
_AS_PUBLISHED = {
    "teacher": (),
    "chunks": 1,
    "tuning": "every-round",
    "shares": "labeled",
    "class_names": False,
    "quick_kernels": False,
    "pooling": "cls",
    "probe": False,
    "frozen_share": 0.0,
    "withhold": 0.0,
    "tune_embeddings": True,
    "balance": False,
    "align": False,
    "learning_rate": 2e-5,
}
_PAPER: dict[str, dict[str, Any]] = {
    "rst": _AS_PUBLISHED
    | {
        "model": "google-bert/bert-base-uncased",
        "epochs": 3,
        "pool_epochs": 3,
        "closing_epochs": 3,
        "closing_rate": 1.0,
        "rounds": ENDLESS,
        "reselect": False,
        "step": 100,
        "pool_share": 1.0,
        "alpha": 1e-4,
        "min_confidence": 0.9,
        "quotas": False,
        "sharpen": 1.0,
        "rehearse": 0.0,
        "weight_decay": 0.01,
        "stage_decay": True,
        "max_scored": 10**9,
        "max_pseudo_labels": 10**9,
    },
    "wct": _AS_PUBLISHED
    | {
        "model": "FacebookAI/roberta-base",
        "batch_size": 64,
        "epochs": 5,
        "records": 5,
        "pool_epochs": 5,
        "closing_epochs": 5,
        "closing_rate": 0.1,
        "lambda_": 0.0,
        "patience": 2,
        "split_clean": True,
        "correct": False,
        "cross_fit": False,
    },
}
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "default": {"rst": {}, "wct": {}},
    "best": {"rst": _BEST, "wct": _BEST},
    "paper": _PAPER,
}
FAMILIES: dict[str, type[Settings]] = {"rst": RstSettings, "wct": WctSettings}
