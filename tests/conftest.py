import gc
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pandas as pd
import pytest

from tests import topics
from tests.tiny import save_tiny_encoder

gc.set_threshold(100_000)  # as the command line does
os.environ.pop("RAY_ADDRESS", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each Ray worker would compile raysst anew
os.environ.update(
    HF_HUB_OFFLINE="1",
    RAYSST_CACHE="",
    OMP_NUM_THREADS="1",
    RAY_worker_niceness="0",
    AWS_EC2_METADATA_DISABLED="true",
    PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    PYTHONPATH=str(Path(__file__).parent / "startup"),
)

WHOLE_RUNS = (
    "tests/cli/test_commands.py",
    "tests/cli/test_flags.py",
    "tests/methods/test_baselines.py::test_every_method",
    "tests/evaluate/test_honesty.py",
    "tests/label/",
    "tests/pages/",
    "tests/predict/test_export.py",
    "tests/project/",
    "tests/runs/",
    "tests/serve/",
    "tests/train/",
)
WITHOUT_PLOTS = (
    "core",
    "evaluate",
    "methods",
    "predict",
    "runs",
    "serve",
    "train",
)  # folders of tests


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs the tests that share the cluster. Other files go to whichever is free."""
    for item in items:
        shares_cluster = item.path.parent.name == "engine"
        if shares_cluster:
            item.add_marker(pytest.mark.ray)
        if not (item.get_closest_marker("ray") or item.nodeid.startswith(WHOLE_RUNS)):
            item.add_marker(pytest.mark.quick)
        item.add_marker(pytest.mark.xdist_group("cluster" if shares_cluster else item.path.stem))
    # The longest go first, so that neither process is left with one at the end.
    items.sort(
        key=lambda item: (item.path.parent.name != "engine", not item.get_closest_marker("ray"))
    )


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return str(save_tiny_encoder(tmp_path_factory.mktemp("tiny"), topics.WORDS))


@pytest.fixture(scope="session")
def deep(tmp_path_factory):
    """With layers enough that the lowest is frozen, and shared by all tunings."""
    return str(save_tiny_encoder(tmp_path_factory.mktemp("deep"), topics.WORDS, layers=3))


@pytest.fixture(scope="session")
def teacher(tmp_path_factory):
    """A wider encoder, whose tokenizer numbers the words in another order."""
    return str(save_tiny_encoder(tmp_path_factory.mktemp("wide"), topics.WORDS[::-1], width=128))


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder, pool = tmp_path_factory.mktemp("files"), topics.table(300, 1)
    tables = {
        "labeled": topics.table(60, 0).drop(columns="id"),
        "unlabeled": pool.drop(columns="label"),
        "noisy": topics.corrupted(pool),
        "test": topics.table(90, 2),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return SimpleNamespace(**{name: str(folder / f"{name}.csv") for name in tables})


@pytest.fixture(scope="session")
def given(tiny, files):
    """The arguments of a short in-process run of a method."""

    def arguments(method, **more):
        pool = {"unlabeled": files.unlabeled, "rounds": 3}
        if method == "wct":
            pool = {"noisy": files.noisy, "pool_epochs": 3}
        shared = {"labeled": files.labeled, "test": files.test, "model": tiny}
        return shared | pool | {"engine": "local", "threads": 1, "folds": 2} | more

    return arguments


@pytest.fixture(scope="session")
def default(deep, teacher, files):
    """The arguments of a true default run, in this process and on tiny encoders.

    It averages three encoders, whose lowest layer is shared. RST has a teacher and students, and
    so has WCT with `labeled=None`.
    """

    def arguments(method, **more):
        pool = {"noisy": files.noisy} if method == "wct" else {"unlabeled": files.unlabeled}
        shared = {"labeled": files.labeled, "test": files.test, "model": deep}
        chosen = shared | pool | {"engine": "local", "threads": 1} | more
        if method == "rst" or chosen["labeled"] is None:
            chosen.setdefault("teacher", teacher)
        return {key: value for key, value in chosen.items() if value is not None}

    return arguments


@pytest.fixture(scope="session")
def with_views(given):
    """Those arguments, with all that any baseline needs."""

    def read(table):
        return table if isinstance(table, pd.DataFrame) else pd.read_csv(table)

    def arguments(method, **more):
        plain = given(method, **more)
        roles = plain.keys() & {"labeled", "unlabeled", "noisy"}
        tables = {role: topics.reworded(read(plain[role])) for role in roles}
        return plain | tables | {"keywords": topics.KEYWORDS}

    return arguments


@pytest.fixture(scope="session")
def finished(default, tmp_path_factory):
    """A finished run of each method, from `default`. Tests only read them."""
    import raysst
    from raysst.evaluate import plots

    folder = tmp_path_factory.mktemp("finished")
    with mock.patch("raysst.evaluate.report.plots", plots):
        return {m: getattr(raysst, m)(out=folder / m, **default(m)) for m in ("rst", "wct")}


@pytest.fixture(scope="module", autouse=True)
def _blank_plots(request):
    """Drawing a report's plots takes longer than a short run's training."""
    if request.path.parent.name not in WITHOUT_PLOTS:
        yield
        return
    names = ("confusion", "calibration", "precision", "pseudo_labels", "data_map")
    blank = SimpleNamespace(**dict.fromkeys(names, lambda *_: b"<svg/>"))
    with mock.patch("raysst.evaluate.report.plots", blank):
        yield


@pytest.fixture
def with_plots(monkeypatch):
    """Reports get their real plots."""
    from raysst.evaluate import plots

    monkeypatch.setattr("raysst.evaluate.report.plots", plots)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of what format 1's releases wrote."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path / "copy"))


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. Keywords become --set flags."""
    from raysst.cli import main

    def run(*arguments, **settings):
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), *flags])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run
