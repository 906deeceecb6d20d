import subprocess
import sys

import pandas as pd

import raysst
from tests.mlflow_server import runs_of
from tests.runner import free_port

LOAD = """
import sys, mlflow.pyfunc, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1])
print(*model.predict(pd.read_csv(sys.argv[2]))["predicted"])
"""


def test_a_run_logs_its_figures_and_a_model_that_loads_but_no_text(server, given, files, tmp_path):
    run = raysst.rst(out=tmp_path / "mine", **given("rst", frozen=True, track=True))
    [logged] = runs_of(server, "run_name = 'mine'")
    scores, figures = run.metrics["scores"][run.metrics["kept"]], logged.data.metrics
    assert (logged.info.status, logged.data.params["rounds"]) == ("FINISHED", "3")
    assert figures["macro_f1"] == scores["macro_f1"] and "labels-only/accuracy" in figures
    assert [figures["macro_f1_low"], figures["macro_f1_high"]] == scores["interval"]["macro_f1"]
    assert {1, 2, 3} <= {k.value for k in server.get_metric_history(logged.info.run_id, "round")}
    loading = [sys.executable, "-c", LOAD, f"runs:/{logged.info.run_id}/model", files.test]
    assert subprocess.check_output(loading, text=True, cwd=tmp_path).split() == run.predict(
        files.test
    )
    sent = b"".join(file.read_bytes() for file in server.folder.rglob("*") if file.is_file())
    texts = pd.concat(map(pd.read_csv, (files.labeled, files.unlabeled, files.test)))["text"]
    assert b"raysst.serve.pyfunc" in sent and not any(text.encode() in sent for text in texts)


def test_a_server_that_is_down_costs_one_warning(given, cli, tmp_path, monkeypatch):
    flags, settings = ("rst", "--track", "--out", tmp_path), given("rst", frozen=True)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    assert "MLFLOW_TRACKING_URI" in cli(*flags, **settings).err
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:s3cret@127.0.0.1:{free_port()}")
    result = cli(*flags, **settings)
    assert (result.code, result.err.count("not tracked")) == (0, 1) and "s3cret" not in result.err
