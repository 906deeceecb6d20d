"""Any method ships."""

import pandas as pd
import pytest

import raysst
from raysst.methods.registry import METHODS
from raysst.train.plan import resolve
from tests import topics

FILES = {
    "audit.csv",
    "audit.parquet",
    "config.yaml",
    "label-next.csv",
    "labeled.npy",
    "reference.parquet",
    "report.html",
    "disputed.csv",
    "disputed.json",
    "metrics.json",
    "model",
}


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("rst", "wct")])
def test_a_baseline_leaves_a_whole_run_folder(method, with_views, files, tmp_path, request):
    if method in ("labels-only", "ups", "ds"):  # one of each kind of audit
        request.getfixturevalue("with_plots")
    command = "wct" if METHODS[method].needs_noisy else "rst"
    arguments = with_views(command, frozen=True, dev=topics.table(30, 5)) | {"method": method}
    arguments["pool_epochs" if METHODS[method].family == "wct" else "rounds"] = 1
    shipped = getattr(raysst, command)(out=tmp_path, **arguments)
    metrics = shipped.metrics
    optional = {"alternative", "corrected.csv", "validation.safetensors"}
    assert {path.name for path in tmp_path.iterdir()} - optional == FILES
    assert (metrics["method"], set(metrics["scores"])) == (method, {method, "labels-only"})
    assert (
        shipped.evaluate(files.test)["macro_f1"] == metrics["scores"][metrics["kept"]]["macro_f1"]
    )
    assert ("model_predicted" in pd.read_csv(tmp_path / "audit.csv")) == (command == "wct")
    stored = {"config": tmp_path / "config.yaml", "labeled": files.labeled}
    assert (
        resolve(
            command, stored | {"noisy": files.noisy} if command == "wct" else stored
        ).settings.method
        == method
    )


@pytest.mark.parametrize(
    ("command", "change", "words"),
    [
        ("rst", {"method": "magic"}, 'no method "magic"'),
        ("rst", {"method": "ds"}, "ds needs noisy labels"),
        ("wct", {"method": "ups"}, "Run it with `raysst rst`"),
        ("rst", {"method": "tri-training", "classifiers": 2}, "always has classifiers=3"),
    ],
)
def test_a_method_that_does_not_fit_is_refused(command, change, words, given):
    with pytest.raises(raysst.InputError, match=words):
        resolve(command, given(command) | change)
