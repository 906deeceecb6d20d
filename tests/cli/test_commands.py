import base64
import html
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest
import ray

from raysst import ClusterError
from raysst.core.storage import StoragePath
from raysst.train.plan import resolve
from raysst.train.sweep.run import Search, sweep
from tests import topics


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"labeled": "absent.csv"}, "absent.csv does not exist"),
        ({"labeled": "stars.csv"}, "--label-column stars"),
        ({"labeled": "empty.csv"}, "no row with both a text and a label"),
        ({"labeled": "single.csv"}, 'only one class, "a"'),
        ({"unlabeled": "empty.csv"}, "no text to train on"),
        ({"model": "no-such/model"}, 'Cannot load the model "no-such/model"'),
        ({"lambda": 1.5}, "less than or equal to 1"),
        ({"temperature": "nan"}, "finite"),
        ({"clasifiers": 3}, 'Did you mean "classifiers"'),
    ],
    ids=str,
)
def test_a_mistake_exits_2_before_ray_starts(change, words, given, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray started"))
    (tmp_path / "stars.csv").write_text("text,stars\nfine,3\n")
    (tmp_path / "empty.csv").write_text("text,label\n")
    (tmp_path / "single.csv").write_text("text,label\nfine,a\n")
    result = cli("rst", "--out", "run", **given("rst", engine="ray", **change))
    assert (result.code, result.out) == (2, "")
    assert words in result.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("tuning", "key"),
    [("none", "learning_rate"), ("none", "mix"), ("every-round", "pool_c"), ("none", "holdout")],
)
def test_a_sweep_refuses_a_setting_that_no_trial_depends_on(tuning, key, given, cli, tmp_path):
    arguments = given("rst", engine="ray", tuning=tuning)
    result = cli("sweep", "--vary", f"{key}=0.1,0.2", "--out", tmp_path / "out", **arguments)
    assert (result.code, key in result.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_sweep_of_a_setting_for_networks_runs_networks(given, tmp_path):
    plan = resolve("rst", given("rst", engine="ray"))
    with pytest.raises(ClusterError, match="not through ray://"):
        sweep(
            plan, Search({"mix": [0, 0.5]}), StoragePath.of(tmp_path), address="ray://127.0.0.1:9"
        )
    assert json.loads((tmp_path / "sweep.json").read_text())["tuning"] == "every-round"


def test_a_finished_run_is_never_overwritten(given, finished, cli):
    result = cli("rst", "--out", finished["rst"].path, "--resume", **given("rst"))
    assert result.code == 2
    assert "holds a finished run" in result.err


def test_check_shows_what_it_read_without_torch_or_ray(files, tiny):
    tables = ["--labeled", files.labeled, "--noisy", files.noisy, "--test", files.test]
    command = [sys.executable, "-X", "importtime", "-m", "raysst", "check", *tables]
    command += ["--model", tiny, "--set", "max_tokens=12"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"food +20 +30 +100", result.stdout)
    assert "will be cut short" in result.stdout
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "pandas" in imported
    assert not imported & {"torch", "ray"}


def test_a_users_text_stays_text(given, cli, tmp_path):
    hostile = "=cmd() <script>alert(1)</script> [red]x[/red] {0} {{7*7}} $x^$"
    labels = {"food": "<script>", "sport": "=cmd()", "travel": "[red]{0}$x^$"}
    for name, seed in (("labeled", 0), ("noisy", 1)):
        rows = topics.table(60, seed).replace({"label": labels})
        rows.assign(text=f"{hostile} " + rows["text"]).to_csv(tmp_path / f"{name}.csv", index=False)
    tables = {name: tmp_path / f"{name}.csv" for name in ("labeled", "noisy")}
    arguments, out = given("wct", frozen=True, test=tables["labeled"], **tables), tmp_path / "run"
    assert cli("wct", "--out", out, **arguments).code == 0

    page = (out / "report.html").read_text()
    assert "<script" not in page
    assert html.escape(hostile) in page
    confusion = ElementTree.fromstring(
        base64.b64decode(re.search('matrix" .*?base64,(.*?)"', page)[1])
    )
    assert set(labels.values()) <= set(confusion.itertext())
    for name in ("audit.csv", "label-next.csv"):
        cells = pd.read_csv(out / name, dtype=str, na_filter=False).stack()
        assert f"'{hostile}" in "".join(cells)
        assert not cells.str.startswith("=").any()
    assert pd.read_parquet(out / "audit.parquet")["text"].str.startswith(hostile).all()
    assert hostile[:60] in cli("check", **arguments).out
    assert all(label in cli("evaluate", out, tables["labeled"]).out for label in labels.values())


def test_the_demo_writes_its_tables_and_trains_on_them(tiny, cli, tmp_path):
    result = cli("demo", "--out", tmp_path, "--model", tiny, engine="local", rounds=1, folds=2)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["verdict"]["sentence"] in result.out
    assert metrics["headline"] in result.out
    assert pd.read_csv(tmp_path / "data/labeled.csv")["label"].nunique() == 4
    assert len(pd.read_csv(tmp_path / "data/unlabeled.csv")) > 1500
