"""Settle a run's settings from defaults, a preset, a file and flags, and check them once."""

import difflib
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from importlib.util import find_spec
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

import yaml
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from raysst.core.errors import InputError
from raysst.core.settings import (
    FAMILIES,
    MULTILINGUAL_BY_PRESET,
    PRESETS,
    PretrainSettings,
    Settings,
    WctSettings,
)
from raysst.core.storage import is_uri, without_secrets
from raysst.data.columns import ReadOptions
from raysst.data.options import read_options_from
from raysst.data.sources import is_location, rereadable, stored_as
from raysst.data.task import Inputs
from raysst.methods.registry import METHODS, fitted_to, require_names_suffice
from raysst.runs.config import key_of, read_config
from raysst.train.migrations import FORMAT, RETIRED, migrated

log = logging.getLogger("raysst")

S = TypeVar("S", Settings, PretrainSettings)

# A sweep or a comparison prepares the data once for all its trials, on one cluster.
SHARED_BY_TRIALS = (
    "method",
    "model",
    "revision",
    "teacher",
    "frozen",
    "tuning",
    "max_tokens",
    "chunks",
    "pooling",
    "holdout",
    "shares",
    "class_names",
    "engine",
    "gpus",
)
_POOL_KEY = {"rst": "unlabeled", "wct": "noisy"}
_READING_KEYS = list(ReadOptions().as_given())


@dataclass(frozen=True)
class Plan:
    """Everything that decides a run."""

    settings: Settings
    reading: ReadOptions
    inputs: Inputs
    preset: str
    named: frozenset[str] = frozenset()  # the settings that are not left to their defaults
    own_teachers: bool = False  # whether the user named them
    own_model: bool = False
    track: bool = False

    @property
    def command(self) -> str:
        return "wct" if self.inputs.noisy else "rst"

    def without_default_teachers(self) -> "Plan":
        if self.own_teachers:
            return self
        return replace(self, settings=replace(self.settings, teacher=()))

    def tuning_what_it_can(self) -> "Plan":
        """With no labeled rows, only a student can learn, and it needs teachers."""
        settings = self.settings
        if self.inputs.labeled is not None or settings.tuning != "once" or settings.teacher:
            return self
        if "tuning" in self.named:
            log.warning("tuning=once needs clean rows or a teacher, so the encoder stays frozen.")
        return replace(self, settings=replace(settings, tuning="none"))

    def to_yaml(self) -> str:
        """The plan as `--config` takes it. Tables that were passed in memory are left out."""
        method, inputs = self.settings.method, self.inputs
        sources = {"labeled": inputs.labeled, _POOL_KEY[self.command]: inputs.pool}
        sources |= {"unlabeled": inputs.unlabeled} if inputs.noisy else {}
        sources |= {"dev": inputs.dev, "test": inputs.test}
        values: dict[str, Any] = {"format": FORMAT, "method": method, "preset": self.preset}
        values |= {key: name for key, source in sources.items() if (name := stored_as(source))}
        values |= self.reading.as_given()
        values |= {"frozen": self.settings.frozen} | by_key(self.settings)
        if is_uri(values["model"]):
            values["model"] = without_secrets(values["model"])
        values["teacher"] = [without_secrets(t) if is_uri(t) else t for t in values["teacher"]]
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def by_key(settings: Settings) -> dict[str, Any]:
    """Settings under the names that users write: `lambda`, not `lambda_`."""
    return {name.rstrip("_"): value for name, value in asdict(settings).items()}


def resolve(command: str | None, given: Mapping[str, Any]) -> Plan:
    """`given` holds what flags or arguments named. It wins over `config`, and that over `preset`.

    With no `command`, the tables decide: a noisy one means WCT's.
    """
    flags = {key_of(name): value for name, value in given.items()}
    config = flags.pop("config", None)
    stored = {} if config is None else _without_retired(read_config(config), config)
    command = command or ("wct" if "noisy" in flags | stored else "rst")
    if stored.get("method") in FAMILIES and stored["method"] != command:
        raise InputError(f"The config file is for `raysst {stored['method']}`, not {command}.")
    if "format" in stored:
        _check_whole(stored, command, config)
    method = method_named(str((stored | flags).get("method", command)), command == "wct")
    if command == "wct" and not METHODS[method].needs_noisy and METHODS[method].family:
        raise InputError(f"{method} reads no noisy labels. Run it with `raysst rst`.")
    family = METHODS[method].family or command
    if "format" in stored:  # raysst wrote it, and named every setting that it had
        stored = _under_preset(migrated(stored, family, config), flags, family)
    values = _merged(stored, flags)
    values["method"] = method

    preset, track = values.pop("preset", "default"), values.pop("track", False)
    values["ordered"] = _checked("ordered", values.get("ordered") or False, bool)
    settings = usual = preset_settings(family, preset)
    sources = [
        rereadable(values.pop(key, None)) for key in ("labeled", _POOL_KEY[command], "dev", "test")
    ]
    if command == "wct" and sources[1] is None:
        raise InputError("--noisy is missing. Name the table of noisy rows.")
    if sources[0] is None and METHODS[method].needs_clean:
        _check_names_suffice(method, values.get("classes"), sources[1])
    reading = read_options_from({key: values.pop(key) for key in _READING_KEYS if key in values})
    labeled, pool, dev, test = sources
    inputs = Inputs(labeled, pool, dev, test, command == "wct", values.pop("unlabeled", None))
    named = frozenset([*values, *flags, *map(key_of, PRESETS[preset][family])])
    settings = with_values(settings, values)
    if labeled is None:
        _check_without_clean_rows(settings)
    fitted = fitted_to(settings)
    if "classifiers" in flags and fitted.classifiers != settings.classifiers:
        raise InputError(f"{method} always has classifiers={fitted.classifiers}. Leave that out.")
    if fitted.tuning == "once" and (idle := fitted.idle & set(flags)):
        log.warning("Only tuning=every-round reads %s.", ", ".join(sorted(idle)))
    # A run's config names its teachers, default or not. Flags that make it another kind of run
    # leave the default ones behind.
    inherited = "teacher" not in flags and flags.keys() & {"model", "frozen", "tuning", "method"}
    unpinned = tuple(name.partition("@")[0] for name in fitted.teacher)
    own = "teacher" in values and not (inherited and unpinned == usual.teacher)
    plan = Plan(fitted, reading, inputs, preset, named, own, "model" in values)
    if _checked("track", track, bool):
        _check_tracking()
        plan = replace(plan, track=True)
    # The default teachers were measured beside the default encoder, and read only its language.
    # With clean rows, WCT gains nothing from them.
    idle_teachers = method != "rst" and (method != "wct" or labeled is not None)
    if fitted.model != usual.model or fitted.tuning != "once" or idle_teachers:
        plan = plan.without_default_teachers()
    if plan.settings.teacher and method not in FAMILIES:
        raise InputError(
            f"Only RST and WCT learn from teachers, not {method}. Leave out --teacher."
        )
    return plan


def _check_tracking() -> None:
    if find_spec("mlflow") is None:
        raise InputError("--track needs the extra `track`: pip install mlflow-skinny")
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError("--track needs a server. Name it in the variable MLFLOW_TRACKING_URI.")


def _check_names_suffice(method: str, classes: Any, pool: Any) -> None:
    require_names_suffice(method)
    if classes is None or (isinstance(classes, list | tuple) and not classes):
        raise InputError(
            "--labeled is missing. Name the table of labeled rows, or start from the classes' "
            "names alone, with --classes."
        )
    if pool is None:
        raise InputError("--unlabeled is missing. Name the table of texts.")


def _without_retired(stored: dict[str, Any], where: object) -> dict[str, Any]:
    if retired := [key for key in stored if key in RETIRED]:
        log.warning(
            f"{where} has settings that were removed, and are ignored: {', '.join(retired)}."
        )
    return {key: value for key, value in stored.items() if key not in RETIRED}


def _check_without_clean_rows(settings: Settings) -> None:
    if not isinstance(settings, WctSettings):
        if settings.tuning == "every-round":
            raise InputError("tuning=every-round needs --labeled rows to start from.")
    elif settings.stops_early or not (
        settings.cross_fits and settings.correct and settings.withhold
    ):
        raise InputError(
            "With no --labeled rows, WCT needs two members or more, and the defaults of cross_fit, "
            "exchange, correct, withhold and patience. Leave those out, or give clean rows."
        )


def method_named(written: str, noisy: bool) -> str:
    name = written.strip().lower().replace("_", "-")
    if name not in METHODS:
        raise InputError(f'There is no method "{written}". Choose from: {", ".join(METHODS)}.')
    if METHODS[name].needs_noisy and not noisy:
        usable = ", ".join(key for key, kind in METHODS.items() if not kind.needs_noisy)
        raise InputError(f"{name} needs noisy labels. Give --noisy, or choose from: {usable}.")
    return name


def preset_settings(family: str, preset: object) -> Settings:
    if str(preset) not in PRESETS:
        raise InputError(f'There is no preset "{preset}". Choose from: {", ".join(PRESETS)}.')
    return FAMILIES[family](**PRESETS[str(preset)][family])


def with_values(settings: S, values: Mapping[str, Any]) -> S:
    """`settings` with `values` checked and put in. A value may still be the text of a flag."""
    known = {field.name.rstrip("_"): field for field in fields(settings)}
    types, checked = get_type_hints(type(settings)), {}
    for name, value in values.items():
        key = key_of(name)
        if key in RETIRED:
            raise InputError(f"The setting {key} was removed. Leave it out: see CHANGELOG.md.")
        if key not in known:
            near = difflib.get_close_matches(key, known, 1)
            hint = f'Did you mean "{near[0]}"?' if near else f"It has: {', '.join(known)}."
            raise InputError(f'{settings.family} has no setting "{key}". {hint}')
        field = known[key]
        may_be_unset = type(None) in get_args(types[field.name])
        if may_be_unset and str(value).lower() in ("none", "null", ""):
            value = None
        if key in ("model", "teacher"):
            value = _located(value) if key == "model" else _teachers(value)
        checked[field.name] = _checked(
            key, value, Annotated[types[field.name], Field(**field.metadata)]
        )
    return replace(settings, **checked)


def _located(model: Any) -> Any:
    """A folder by its absolute path."""
    is_folder = is_location(model) and os.path.isdir(os.path.expanduser(model))
    return without_secrets(model) if is_folder else model


def _teachers(value: Any) -> list[Any]:
    """From one name or several. "none" stands alone."""
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not any(str(name).strip().lower() in ("none", "") for name in names):
        return list(dict.fromkeys(str(_located(name)) for name in names))
    if len(names) > 1:
        raise InputError("--teacher none cannot stand beside a teacher's name. Leave one out.")
    return []


def _under_preset(stored: dict[str, Any], flags: Mapping[str, Any], family: str) -> dict[str, Any]:
    """A stored config names every setting, so it must give way for another preset to show.

    An encoder of the user's own choice stays, and so does a frozen one.
    """
    before = stored.get("preset", "default")
    after = flags.get("preset", before)
    if after == before:
        return stored
    usual, _ = (preset_settings(family, name) for name in (before, after))
    replaced = {key_of(key) for name in (before, after) for key in PRESETS[name][family]}
    if stored.get("model") not in (usual.model, MULTILINGUAL_BY_PRESET.get(before, "")):
        replaced -= {"model", "teacher"}
    if stored.get("tuning") == "none":
        replaced -= {"tuning", "teacher"}
    replaced |= {"revision"} if "model" in replaced else set()
    return {key: value for key, value in stored.items() if key not in replaced}


def _merged(stored: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Flags over a file, with `frozen` as the `tuning` that it stands for."""
    stored, flags = _as_multi_label(stored), _as_multi_label(flags)
    if "model" in flags and flags["model"] != stored.get("model"):
        stored.pop("revision", None)
    frozen = _frozen(stored)
    if frozen is not None and "tuning" in stored and frozen != (stored["tuning"] == "none"):
        log.warning("The config file's frozen and tuning disagree. It is read as frozen.")
    if frozen:
        stored["tuning"] = "none"
    frozen = _frozen(flags)
    if frozen and flags.setdefault("tuning", "none") != "none":
        raise InputError(f"--frozen means tuning=none, not {flags['tuning']}. Leave one out.")
    if frozen is False and stored.get("tuning") == "none":
        del stored["tuning"]
    return stored | flags


def _as_multi_label(given: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(given)
    several = _checked("multi_label", values.get("multi_label"), bool | None)
    if (single := _checked("single_label", values.pop("single_label", None), bool | None)) is None:
        return values | ({} if several is None else {"multi_label": several})
    if single == several:
        raise InputError("Give --multi-label or --single-label, not both.")
    return values | {"multi_label": not single}


def _frozen(values: dict[str, Any]) -> bool | None:
    """Takes `frozen` out of `values`."""
    return bool(_checked("frozen", values.pop("frozen"), bool)) if "frozen" in values else None


def _checked(key: str, value: Any, kind: Any) -> Any:
    try:
        adapter = TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
        return adapter.validate_python(str(value) if is_location(value) else value)
    except ValidationError as error:
        raise InputError(f"{key} cannot be {value}. {error.errors()[0]['msg']}.") from error


def _check_whole(stored: Mapping[str, Any], command: str, where: object) -> None:
    """raysst writes the settings last and in order, so a file that is cut lacks the last ones."""
    method = METHODS.get(str(stored.get("method")))
    family = (method and method.family) or command
    settings = list(by_key(FAMILIES[family]()))
    last = max((settings.index(key) for key in stored if key in settings), default=-1)
    filled = migrated(stored, family, where) if stored["format"] is not None else {}
    if lost := [key for key in settings[last + 1 :] if key not in filled]:
        raise InputError(
            f'{where} is cut short: it ends before the setting "{lost[0]}". Use a whole copy. '
            "If you shortened it yourself, remove its `format` line too."
        )
