import json
import re

import pandas as pd
import pytest

import raysst
from raysst.train.compare.trial import run_trial
from tests.mlflow_server import runs_of


def test_a_failed_trial_costs_no_other_and_a_resume_runs_only_it(
    cluster, server, given, files, cli, tmp_path, monkeypatch
):
    def short_of_memory(config, trials, shared, drift):
        if (settings := trials[config["number"]]).method == "ups":
            raise MemoryError("no room for this one")
        return {"json": json.dumps(run_trial(settings, shared, drift))}

    out, arguments = tmp_path / "out", given("rst", engine="ray")
    flags = ("compare", "--methods", "RST,ups:rounds=1", "--seeds", 1, "--drift", "--out", out)
    with monkeypatch.context() as patch:
        patch.setattr("raysst.train.compare.trial._reported", short_of_memory)
        first = cli(*flags, **arguments)
    assert (first.code, first.out.split()[0]) == (0, "method")
    assert re.search(r"^ups:rounds=1 +failed", first.out, re.M)
    trials = pd.read_csv(out / "trials.csv", index_col="method")
    assert "no room for this one" in trials["error"]["ups:rounds=1"]
    for name, scores in raysst.rst(**given("rst", dev=files.test)).metrics["scores"].items():
        assert trials["macro_f1"][name] == pytest.approx(scores["macro_f1"])
    assert ">rst<" in (out / "drift.svg").read_text()
    assert "ups:rounds=1 (failed)" in (out / "compare.svg").read_text()

    assert "finished comparison" in cli(*flags, **arguments).err
    assert "seed (0, now 1)" in cli(*flags, "--resume", "--seed", 1, **arguments).err
    resumed = cli(*flags, "--resume", "--track", **arguments)
    assert re.findall(r"trial \d of 3: (.*),", resumed.err) == ["ups:rounds=1"]
    assert list(pd.read_csv(out / "compare.csv")["finished"]) == [1, 1, 1]
    [logged] = runs_of(server, "run_name = 'out'")
    score = pd.read_csv(out / "compare.csv", index_col="method")["macro_f1"]["ups:rounds=1"]
    assert logged.data.metrics["ups_rounds_1/macro_f1"] == pytest.approx(score, abs=1e-4)
