"""Settle a run's settings from defaults, a preset, a file and flags, and check them once."""

import codecs
import difflib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

import yaml
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from raysst.data.columns import Reading
from raysst.data.sources import is_location
from raysst.data.task import Inputs
from raysst.errors import InputError
from raysst.methods.settings import (
    DEFAULTS,
    FORMER_DEFAULTS,
    PLAIN,
    PRESETS,
    PretrainSettings,
    RstSettings,
    Settings,
    WctSettings,
)
from raysst.storage import Place, without_secrets

S = TypeVar("S", Settings, PretrainSettings)

FORMAT = 1
METHODS: dict[str, type[Settings]] = {"rst": RstSettings, "wct": WctSettings}
# A sweep or a comparison prepares the data once for all its trials, on one cluster.
SHARED_BY_TRIALS = (
    "model",
    "revision",
    "frozen",
    "max_tokens",
    "pooling",
    "holdout",
    "engine",
    "gpus",
)
_POOL_KEY = {"rst": "unlabeled", "wct": "noisy"}
_READING_KEYS = [field.name for field in fields(Reading)]


@dataclass(frozen=True)
class Plan:
    """Everything that decides a run."""

    settings: Settings
    reading: Reading
    inputs: Inputs
    preset: str
    named: frozenset[str] = frozenset()  # the settings that are not left to their defaults
    defaults: int = DEFAULTS

    def to_yaml(self) -> str:
        """The plan as `--config` takes it. Tables that were passed in memory are left out."""
        method, inputs = self.settings.method, self.inputs
        sources = {"labeled": inputs.labeled, _POOL_KEY[method]: inputs.pool}
        sources |= {"dev": inputs.dev, "test": inputs.test}
        values: dict[str, Any] = {"format": FORMAT, "method": method, "preset": self.preset}
        values |= {key: without_secrets(s) for key, s in sources.items() if is_location(s)}
        values |= asdict(self.reading) | by_key(self.settings)
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def by_key(settings: Settings) -> dict[str, Any]:
    """Settings under the names that users write: `lambda`, not `lambda_`."""
    return {name.rstrip("_"): value for name, value in asdict(settings).items()}


def resolve(method: str | None, given: Mapping[str, Any]) -> Plan:
    """`given` holds what flags or arguments named. It wins over `config`, and that over `preset`.

    With no `method`, the tables decide: a noisy one means WCT.
    """
    flags = {key_of(name): value for name, value in given.items()}
    stored = _read_config(flags.pop("config")) if "config" in flags else {}
    stored_method = stored.pop("method", None)
    method = method or ("wct" if "noisy" in flags | stored else "rst")
    if stored.pop("format", None):  # raysst wrote it, and named every setting that it had
        stored = _known_to(METHODS[method], PLAIN) | stored
    if stored_method not in (None, method):
        raise InputError(f"The config file is for `raysst {stored_method}`, not {method}.")
    if "model" in flags and flags["model"] != stored.get("model"):
        stored.pop("revision", None)
    values = stored | flags

    preset = values.pop("preset", "default")
    settings = preset_settings(method, preset)
    sources = [values.pop(key, None) for key in ("labeled", _POOL_KEY[method], "dev", "test")]
    if sources[0] is None or (method == "wct" and sources[1] is None):
        missing = "labeled" if sources[0] is None else "noisy"
        raise InputError(f"--{missing} is missing. Name the table of {missing} rows.")
    if "unlabeled" in values:
        raise InputError("Give --unlabeled (RST) or --noisy (WCT), not both.")
    reading = reading_from({key: values.pop(key) for key in _READING_KEYS if key in values})
    labeled, pool, dev, test = sources
    inputs = Inputs(labeled, pool, dev, test, noisy=method == "wct")
    named = frozenset([*values, *PRESETS[preset][method]])
    return Plan(with_values(settings, values), reading, inputs, preset, named)


def as_begun(plan: Plan, identity: Place) -> Plan:
    """The plan under the defaults of the release that wrote `identity`, if that file exists."""
    if not identity.exists():
        return plan
    defaults = json.loads(identity.read()).get("defaults", 1)
    former = _known_to(type(plan.settings), FORMER_DEFAULTS.get(defaults, {}))
    former = {key: value for key, value in former.items() if key not in plan.named}
    return replace(plan, settings=replace(plan.settings, **former), defaults=defaults)


def preset_settings(method: str, preset: object) -> Settings:
    if str(preset) not in PRESETS:
        raise InputError(f'There is no preset "{preset}". Choose from: {", ".join(PRESETS)}.')
    return METHODS[method](**PRESETS[str(preset)][method])


def reading_from(values: Mapping[str, Any]) -> Reading:
    reading = Reading(**{key: str(value) for key, value in values.items() if value is not None})
    try:
        codecs.lookup(reading.encoding)
    except LookupError as error:
        raise InputError(
            f'There is no encoding "{reading.encoding}". Try utf-8, utf-16 or cp1252.'
        ) from error
    return reading


def with_values(settings: S, values: Mapping[str, Any]) -> S:
    """`settings` with `values` checked and put in. A value may still be the text of a flag."""
    known = {field.name.rstrip("_"): field for field in fields(settings)}
    types, checked = get_type_hints(type(settings)), {}
    for name, value in values.items():
        key = key_of(name)
        if key not in known:
            near = difflib.get_close_matches(key, known, 1)
            hint = f'Did you mean "{near[0]}"?' if near else f"It has: {', '.join(known)}."
            raise InputError(f'{settings.method} has no setting "{key}". {hint}')
        field = known[key]
        may_be_unset = type(None) in get_args(types[field.name])
        if may_be_unset and str(value).lower() in ("none", "null", ""):
            value = None
        if key == "model" and is_location(value) and os.path.isdir(os.path.expanduser(value)):
            value = without_secrets(value)
        annotated: Any = Annotated[types[field.name], Field(**field.metadata)]
        try:
            adapter = TypeAdapter(annotated, config=ConfigDict(allow_inf_nan=False))
            checked[field.name] = adapter.validate_python(
                str(value) if is_location(value) else value
            )
        except ValidationError as error:
            rule = error.errors()[0]["msg"].replace("Input should", "It should")
            raise InputError(f"{key} cannot be {value}. {rule}.") from error
    return replace(settings, **checked)


def key_of(name: object) -> str:
    return str(name).strip().lower().replace("-", "_").rstrip("_")


def _known_to(kind: type[Settings], values: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: values[field.name] for field in fields(kind) if field.name in values}


def _read_config(location: Any) -> dict[str, Any]:
    place = Place.of(location)
    try:
        loaded = yaml.safe_load(place.read())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the config file {place}: {error}") from error
    if not isinstance(loaded, dict | None):
        raise InputError(f"{place} should hold one setting a line, such as `seed: 1`.")
    values = {key_of(name): value for name, value in (loaded or {}).items()}
    if values.get("format", FORMAT) != FORMAT:
        raise InputError(f"{place} was written by a newer raysst. Upgrade to read it.")
    return values
