import sys
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd
import pytest
import requests

import raysst
from tests import topics
from tests.runner import serving

TEXTS = topics.table(16, 5)[["text"]]


def python_with_only(requirements, folder):
    """An interpreter that sees the pinned packages, and no others that are installed here."""
    folder.mkdir()
    for pin in requirements.read_text().splitlines():
        found = distribution(pin.partition("==")[0])
        assert found.version == pin.partition("==")[2]
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(found.locate_file(top))
    return "env", f"PYTHONPATH={folder}", sys.executable, "-S"


def test_a_service_answers_as_predict_does_with_only_its_requirements(finished, cli, tmp_path):
    run, service, renamed = finished["rst"], tmp_path / "service", "--rename=sport=travel"
    assert cli("export", run.path, "--service", "--out", service, renamed).code == 0
    assert "already exists" in cli("export", run.path, "--service", "--out", service).err
    pins = {pin.partition("==")[0] for pin in (service / "requirements.txt").read_text().split()}
    assert pins.isdisjoint({"torch", "ray", "scipy", "pandas", "pyarrow", "transformers"})
    shipped = b"".join(file.read_bytes() for file in service.rglob("*") if file.is_file())
    assert not any(
        text.encode() in shipped for text in [*run.audit["text"], *topics.table(60, 0)["text"]]
    )

    TEXTS.to_csv(tmp_path / "new.csv", index=False)
    asked = {"precision": 0.8, "recall": "food=0.8", "unfamiliar": True, "explain": True}
    flags = "--precision=0.8", "--recall=food=0.8", "--unfamiliar", "--explain", "--fast", renamed
    cli("predict", run.path, tmp_path / "new.csv", "--out", tmp_path / "said.csv", *flags)
    said = pd.read_csv(tmp_path / "said.csv", keep_default_na=False)
    python = python_with_only(service / "requirements.txt", tmp_path / "packages")
    with serving("model", "--port=0", "--fast", python=python, cwd=service) as server:
        body = {"inputs": list(TEXTS["text"]), "parameters": asked}
        first = pd.DataFrame(row[0] for row in requests.post(server.url, json=body).json())
        for path in ("", "try.js", "page.js", "style.css", "docs", "metrics", "health"):
            assert requests.get(f"{server.url}/{path}").status_code == 200
    first = first.rename(columns={"label": "predicted", "score": "confidence"})
    pd.testing.assert_frame_equal(first, said[list(first)], atol=1e-5)
    assert set(said["predicted"]) >= {"food", "travel"} and 0 < said["flagged"].sum() < 16


def test_a_model_of_pairs_keeps_its_columns_and_asks_for_torch(given, cli, tmp_path):
    tables = {
        k: topics.paired(topics.table(60, at)) for at, k in enumerate(("labeled", "unlabeled"))
    }
    tables = {k: table.rename(columns={"text_pair": "reply"}) for k, table in tables.items()}
    run = raysst.rst(
        out=tmp_path, **given("rst", frozen=True, test=None, pair_column="reply", **tables)
    )
    assert cli("export", run.path, "--service").code == 0
    assert "\ntorch==" in (tmp_path / "service/requirements.txt").read_text()
    rows = tables["labeled"]
    assert raysst.load(tmp_path / "service/model").predict(rows) == run.predict(rows)


@pytest.mark.parametrize("run", ["format-1/run", "format-2/rst", "format-3/rst"])
def test_an_earlier_model_ships_with_the_same_answers(run, cli, tmp_path):
    run = Path(__file__).parents[1] / "stored" / run
    assert cli("export", run, "--service", "--out", tmp_path).code == 0
    ours, theirs = (raysst.load(k).predict_proba(TEXTS) for k in (tmp_path / "model", run))
    assert (ours == theirs).all()
