"""A folder that serves one model with raysst's own code, and with few other packages."""

import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from raysst.core.errors import InputError
from raysst.core.storage import StoragePath
from raysst.evaluate.report import render
from raysst.predict.bert import can_run, opened_directly
from raysst.predict.export import members_of, save_manifest
from raysst.predict.predictor import Predictor
from raysst.predict.recipe import MANIFEST
from raysst.runs.folder import JOINT, RunFolder

PACKAGE = Path(__file__).parent.parent
# import-linter keeps these from importing more than the packages below.
_CODE = {
    ".": ["console.py"],
    "core": ["arrays.py", "errors.py", "labels.py", "words.py"],
    "core/target": ["*.py"],
    "data": ["columns.py"],
    "pages": ["style.css", "page.js", "try.*"],
    "predict": ["*.py"],
    "serve": [
        "answers.py",
        "app.py",
        "guard.py",
        "listener.py",
        "metrics.py",
        "pages.py",
        "schema.py",
    ],
}
_PREDICTING = ("icu4py", "joblib", "numpy", "onnxruntime", "safetensors", "tokenizers")
_SERVING = ("fastapi", "fastapi-offline", "prometheus-client", "uvicorn")


def save_service(run: StoragePath, use: str | None, predictor: Predictor, folder: Path) -> None:
    copy_model(run, use, predictor, folder / "model")
    for part, patterns in _CODE.items():
        (place := folder / "raysst" / part).mkdir(parents=True, exist_ok=True)
        (place / "__init__.py").touch()
        for file in (file for pattern in patterns for file in (PACKAGE / part).glob(pattern)):
            shutil.copyfile(file, place / file.name)
    shutil.copyfile(PACKAGE / "cli/service.py", folder / "raysst/__main__.py")
    pins = requirements_of(predictor, folder / "model")
    torch = any(pin.startswith("torch==") for pin in pins)
    note = (
        "# This model needs torch: ONNX Runtime runs only plain BERTs, on single texts.\n" * torch
    )
    (folder / "requirements.txt").write_text(note + "".join(f"{pin}\n" for pin in pins))
    facts = {"python": "{}.{}".format(*sys.version_info), "torch": torch, "predictor": predictor}
    (folder / "Dockerfile").write_text(render("service.Dockerfile", **facts))
    (folder / "README.md").write_text(render("service.md", **facts), "utf-8")


def copy_model(run: StoragePath, use: str | None, predictor: Predictor, folder: Path) -> None:
    """In the present format, with the predictor's columns and class names."""
    model = run if (run / MANIFEST).exists() else RunFolder(run).model(use)
    if model.name in JOINT and model != run:
        raise InputError("The committee needs its teachers, so it cannot ship. Leave out --use.")
    for name in model.files():
        if not name.startswith(("onnx/", "service/", ".")):  # earlier exports
            with (model / name).open() as source, StoragePath.of(folder / name).writing() as stream:
                stream.upload(source)
    save_manifest(predictor, folder)


def requirements_of(predictor: Predictor, model: Path, *more: str) -> list[str]:
    """All that serving needs, at the versions that are installed."""
    each = zip(members_of(predictor), predictor.classifiers, strict=True)
    light = not predictor.pairs and all(
        can_run(own := classifier.featurizer)
        and opened_directly(model / name, own.recipe.name, own.tokenizer.max_tokens)
        for name, classifier in each
    )
    return _pinned([*_PREDICTING, *_SERVING, *(() if light else ("torch", "transformers")), *more])


def _pinned(names: Iterable[str]) -> list[str]:
    """With all that they need. torch chooses its own, which differ from build to build."""
    pins, waiting, seen = {}, list(map(Requirement, names)), set()
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        if (name, frozenset(wanted.extras)) in seen:
            continue
        seen.add((name, frozenset(wanted.extras)))
        with suppress(PackageNotFoundError):
            found = distribution(name)
            pins[name] = f"{name}=={Version(found.version).public}"
            for need in map(Requirement, found.requires or () if name != "torch" else ()):
                extras = ({"extra": extra} for extra in ("", *wanted.extras))
                waiting += [need] * (not need.marker or any(map(need.marker.evaluate, extras)))
    return sorted(pins.values())
