import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import raysst
from tests import topics


def traffic(rows, seed, shares=(0.6, 0.3, 0.1)):
    table = topics.table(6 * rows, seed)
    weights = table["label"].map(dict(zip(topics.TOPICS, shares, strict=True)))
    table = table.loc[
        np.random.default_rng(seed).choice(len(table), rows, False, weights / weights.sum())
    ]
    return table.assign(shop=np.where(table["label"] == "food", "=deli", "mall")).reset_index(
        drop=True
    )


POOL = traffic(900, 2)


def holds(shares, rows):
    true = rows["label"].str.get_dummies(",").mean().reindex(list(shares), fill_value=0)
    return all(own["interval"][0] <= true[k] <= own["interval"][1] for k, own in shares.items())


def width(result):
    return np.ptp(result["shares"]["food"]["interval"])


@pytest.fixture(scope="module")
def run(given, tmp_path_factory):
    tables = {"labeled": POOL[:120], "unlabeled": POOL.drop(columns="label"), "test": None}
    return raysst.rst(out=tmp_path_factory.mktemp("counted"), **given("rst", frozen=True, **tables))


def test_the_pool_is_counted_by_the_runs_own_labels(run, cli, tmp_path):
    POOL.drop(columns="label")[::-1].to_csv(table := tmp_path / "pool.csv", index=False, sep=";")
    flags = "count", run.path, table, "--by", "SHOP"
    result = json.loads(cli(*flags, "--json", "--out", tmp_path / "counts.csv").out)
    assert (result["rows"], result["checked_rows"]) == (900, 120) and holds(result["shares"], POOL)
    assert all(holds(result["groups"][shop], rows) for shop, rows in POOL.groupby("shop"))
    assert width(result) < 0.1  # the labels alone would give 0.17
    written = pd.read_csv(tmp_path / "counts.csv").set_index(["group", "class"])["share"]
    assert written["'=deli", "food"] == pytest.approx(
        result["groups"]["=deli"]["food"]["share"], abs=1e-6
    )
    assert "=deli: " in cli(*flags, "--out", tmp_path / "chart.svg").out
    assert "=deli" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    assert "already exists" in cli(*flags, "--out", tmp_path / "chart.svg").err
    assert "names no column" in cli("count", run.path, table, "--by", "town").err
    merged = raysst.load(run.path, rename={"sport": "food"}).count(POOL)["shares"]
    assert holds(merged, POOL.replace({"label": {"sport": "food"}}))


def test_another_table_gets_wider_intervals_or_a_draw_to_label(run):
    alike, shifted = traffic(900, 5), traffic(900, 3, (0.1, 0.2, 0.7))
    result = run.count(alike)
    assert holds(result["shares"], alike) and width(run.count(POOL)) < width(result) < 0.3
    result = run.count(shifted)
    assert result["needs_checked_rows"] and result["shares"]["food"]["interval"] == [0, 1]
    draw = pd.read_csv(result["draw"])
    draw["label"] = draw["text"].map(shifted.set_index("text")["label"]).replace("sport", "other")
    draw.to_csv(result["draw"], index=False)
    assert run.count(shifted)["draw"] == result["draw"]  # and the answers stay
    result = run.count(shifted, labeled=result["draw"])
    assert result["checked_rows"] == 200 and width(result) < 0.1
    assert holds(result["shares"], shifted.replace({"label": {"sport": "other"}}))


def test_learned_chosen_or_balanced_rows_correct_nothing(run, given):
    shifted = pd.concat([POOL[:120], traffic(300, 3, (0.1, 0.2, 0.7))])
    for labeled in (POOL[:120], shifted[120:].assign(picked="uncertain")):
        assert run.count(shifted, labeled=labeled)["needs_checked_rows"]
    out = Path(run.path, "balanced")
    balanced = raysst.rst(out=out, **given("rst", frozen=True, unlabeled=POOL[["text"]]))
    assert balanced.count(POOL)["needs_checked_rows"]


def test_several_labels_a_row_are_counted(given):
    pool = topics.tagged(600, 1)
    tables = {"labeled": pool[:150], "unlabeled": pool[["text"]], "test": None}
    result = raysst.rst(**given("rst", frozen=True, **tables)).count(pool)
    assert result["checked_rows"] > 140 and holds(result["shares"], pool)
