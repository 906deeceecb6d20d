import json

import datasets
import pandas as pd
import pytest

from benchmarks.rebuild.__main__ import main
from benchmarks.rebuild.sources import SOURCES
from benchmarks.tasks import SETS, Case

# Every fourth row is of class 1, and its text says so. Each fifth noisy label is wrong.
ROWS = pd.DataFrame({"code": [int(n % 4 == 0) for n in range(240)]})
ROWS["text"] = [f'"Class {code}, row {n}' for n, code in enumerate(ROWS["code"])]
ROWS["given"] = ROWS["code"].mask(ROWS.index % 5 == 0, 1 - ROWS["code"])
TRAIN, TEST = ROWS[:200], ROWS[190:]


def originals(task):
    """Each file's text, in its publisher's format, and the names of classes 0 and 1."""

    def tables(first, last, write):
        return {first: write(TRAIN), last: write(TEST)}

    def lines(rows, form, **more):
        return "".join(form.format(**row, **more) for row in rows.to_dict("records"))

    def wrench(rows):
        found = rows.apply(
            lambda r: {"data": {"text": r.text}, "label": r.code, "weak_labels": [r.given, -1]},
            axis=1,
        )
        return found.to_json()

    zeros, ones = (ROWS[ROWS["code"] == code] for code in (0, 1))
    polar = ["negative", "positive"]
    match task:
        case "ag-news":
            names = {"code": "gt", "given": "label"}
            files = ("samples10000valMed.csv", "samplesTest.csv")
            return tables(*files, lambda t: t.rename(columns=names).to_csv()), ["World", "Sports"]
        case "yelp":
            names = {"code": "label", "given": "major"}
            files = ("dev_data.json", "test_data.json")
            return tables(
                *files, lambda t: t.rename(columns=names).to_json(orient="records")
            ), polar
        case "amazon":
            form = "<review>\n<review_text>\n{text}\n</review_text>\n</review>\n"
            return {
                "negative.review": lines(zeros, form),
                "positive.review": lines(ones, form),
            }, polar
        case "ade":
            files = {
                "ADE-NEG.txt": lines(zeros, "7 NEG {text}\n"),
                "DRUG-AE.rel": lines(ones, "7|{text}|rash|1|5|drug|7|11\n") * 2,
            }
            return files, ["other", "adverse"]
        case "banking77":
            return tables(
                "train.csv",
                "test.csv",
                lambda t: t.assign(category="c" + t.code.astype(str)).to_csv(),
            ), ["c0", "c1"]
        case "dynasent":
            files = (f"dynasent-v1.1-round01-yelp-{name}.jsonl" for name in ("dev", "test"))
            return tables(
                *files,
                lambda t: "".join(
                    json.dumps({"sentence": r.text, "gold_label": polar[r.code]}) + "\n"
                    for r in t.itertuples()
                ),
            ), polar
        case "sms":
            return {"sms.tsv": lines(zeros, "ham\t{text}\n") + lines(ones, "spam\t{text}\n")}, [
                "ham",
                "spam",
            ]
    files = tables("train.json", "test.json", wrench) | {"valid.json": wrench(TRAIN[:5])}
    return files, ["DESC", "ENTY"] if task == "trec" else ["ham", "spam"]


def check(folder, names):
    table = Case(folder, "rst", "random-0", {}).table
    pool, test = table("pool").merge(table("pool-gold")), table("test")
    assert sorted([*pool["text"], *test["text"]]) == sorted(ROWS["text"])
    for rows in (pool, test, *map(table, SETS)):
        assert list(rows["label"]) == [names[int(text[7])] for text in rows["text"]]
    assert list(table("balanced-1")["label"].value_counts()) == [10, 10]
    assert table("labeled-0")["label"].eq(names[1]).sum() == pytest.approx(5, abs=1)
    assert len(table("random-0")) == 20
    assert set(table("random-1")["id"]) != set(table("random-0")["id"]) < set(pool["id"])
    return pool


@pytest.mark.parametrize("task", SOURCES)
def test_a_task_is_cut_from_its_original_files(task, tmp_path):
    files, names = originals(task)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    arguments = [str(tmp_path / "data"), task, f"--files={tmp_path}", "--labeled-rows=20"]
    main(arguments)
    pool = check(folder := tmp_path / "data" / task, names)
    assert (folder / "votes.csv").exists() == (task in ("trec", "youtube"))
    if task not in ("ade", "amazon", "sms"):
        wrong = pd.read_csv(folder / "noisy.csv")["label"] != pool["label"]
        assert wrong.mean() == pytest.approx(0.18, abs=0.07)
    with pytest.raises(SystemExit):
        main(arguments)


def test_a_task_is_cut_from_a_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    for split, rows in (("train", TRAIN), ("test", TEST)):
        own = datasets.Dataset.from_pandas(rows).cast_column(
            "code", datasets.ClassLabel(names=["no", "yes"])
        )
        own.to_parquet(tmp_path / "source" / f"{split}.parquet")
    flags = ["--columns", "text", "code", "--labeled-rows=20"]
    main([str(tmp_path), "own", f"--dataset={tmp_path / 'source'}", *flags])
    assert len(check(tmp_path / "own", ["no", "yes"])) == 190
