"""Every method, by the name that users write."""

from dataclasses import replace
from typing import Any

from raysst.core.errors import InputError
from raysst.core.settings import DS, ENDLESS, LABELS_ONLY, RstSettings, Settings, WctSettings
from raysst.core.target import Target
from raysst.methods.baselines.bdd import Bdd
from raysst.methods.baselines.co_decomp import CoDecomp
from raysst.methods.baselines.co_teaching import CoTeaching, CoTeachingPlus
from raysst.methods.baselines.fixmatch import FixMatch, FlexMatch, SoftMatch
from raysst.methods.baselines.hau import Hau
from raysst.methods.baselines.mutual_learning import MutualLearning
from raysst.methods.baselines.self_training import CoTraining, Dbst, SelfTraining, SelReg
from raysst.methods.baselines.simple_ft import SimpleFineTuning
from raysst.methods.baselines.spaced_rep import SpacedRep
from raysst.methods.baselines.supervised import BackTranslation, DistantSupervision, LabelsOnly
from raysst.methods.baselines.tri_training import TriEntropy, TriTraining
from raysst.methods.baselines.ups import Ups
from raysst.methods.method import Method
from raysst.methods.rst import Rst
from raysst.methods.wct import Wct

METHODS: dict[str, type[Method[Any, Any]]] = {
    LABELS_ONLY: LabelsOnly,
    "self-training": SelfTraining,
    "tri-training": TriTraining,
    "co-training": CoTraining,
    "mutual-learning": MutualLearning,
    "ups": Ups,
    "tri-entropy": TriEntropy,
    "spaced-rep": SpacedRep,
    "co-decomp": CoDecomp,
    "hau": Hau,
    "bdd": Bdd,
    "sel-reg": SelReg,
    "back-translation": BackTranslation,
    "fixmatch": FixMatch,
    "flexmatch": FlexMatch,
    "softmatch": SoftMatch,
    "rst": Rst,
    DS: DistantSupervision,
    "simple-ft": SimpleFineTuning,
    "dbst": Dbst,
    "co-teaching": CoTeaching,
    "co-teaching+": CoTeachingPlus,
    "wct": Wct,
}


def fitted_to(settings: Settings) -> Settings:
    """The settings with the method's own members, rounds that end, and no idle early stopping."""
    method = METHODS[settings.method]
    if isinstance(settings, RstSettings) and settings.rounds == ENDLESS and not method.uses_up_pool:
        settings = replace(settings, rounds=RstSettings.rounds)
    if isinstance(settings, WctSettings) and not method.stops_early:
        settings = replace(settings, patience=None)
    return replace(settings, classifiers=method.members or settings.classifiers)


def require_names_suffice(name: str) -> None:
    if not METHODS[name].reads_names:
        raise InputError(f"--labeled is missing. {name} needs rows whose labels you trust.")


def require_form(name: str, target: Target) -> None:
    if not METHODS[name].accepts(target):
        usable = ", ".join(key for key, method in METHODS.items() if method.accepts(target))
        raise InputError(
            f"{name} has no form for several labels a row. Choose from: {usable}. "
            "Or read each cell as one class, with --single-label."
        )
