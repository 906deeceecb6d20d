import gzip

import datasets
import pandas as pd
import pytest

from raysst import InputError
from raysst.core.storage import StoragePath
from raysst.data import loading as tasks
from raysst.data.classes import MAX_CLASSES
from raysst.data.columns import ReadOptions
from raysst.data.loading import read_task
from raysst.data.sources import parts_of
from raysst.data.task import Inputs
from raysst.train.checks import warnings_for

ROWS = [['Café, "good"', "NA"], ["two\nlines; one text", "007"], ["third", "None"], ["x", "null"]]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
CSV = FRAME.to_csv(index=False)


def read(labeled, pool=None, noisy=False, test=None, **options):
    return read_task(Inputs(labeled, pool, None, test, noisy), ReadOptions(**options))


def rows_of(task):
    labels = [task.classes.names[code] for code in task.known["labeled"].labels]
    return [list(row) for row in zip(task.tables["labeled"].records["text"], labels, strict=True)]


def table(**columns):
    return pd.DataFrame(columns)


SAVED = {
    "plain.csv": CSV.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "crlf.CSV": FRAME.to_csv(index=False, lineterminator="\r\n").encode(),
    "semicolon.csv": FRAME.to_csv(index=False, sep=";").encode(),
    "tab.tsv": FRAME.to_csv(index=False, sep="\t").encode(),
    "header.csv": CSV.replace("text,label", " Text ,LABEL").encode(),
    "title.csv": f"Reviews, spring, all shops\n\n{CSV}".encode(),
    "empty-rows.csv": CSV.replace("third", "\n,\nthird").encode(),
    "fenced.csv": f"```csv\n{CSV}```\n".encode(),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "table.parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, tmp_path):
    (tmp_path / name).write_bytes(SAVED[name])
    assert rows_of(read(tmp_path / name)) == ROWS


def test_excel_with_a_title_above_the_header(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        table(Reviews=[]).to_excel(book, index=False)
        FRAME.to_excel(book, index=False, startrow=2)
    assert rows_of(read(tmp_path / "book.xlsx")) == ROWS


@pytest.mark.parametrize("name", ["", "*.csv"])
def test_a_folder_or_a_glob_is_one_table(name, tmp_path):
    FRAME[:2].to_csv(tmp_path / "a.csv", index=False)
    FRAME[2:].to_csv(tmp_path / "b.csv", index=False)
    assert rows_of(read(tmp_path / name)) == ROWS


def test_class_label_names_are_kept_in_memory_and_on_disk(tmp_path):
    dataset = datasets.Dataset.from_dict(FRAME.to_dict("list")).class_encode_column("label")
    dataset.save_to_disk(tmp_path / "saved")
    dataset.to_parquet(tmp_path / "saved.parquet")
    for source in (dataset, tmp_path / "saved", tmp_path / "saved.parquet"):
        assert rows_of(read(source)) == ROWS


def test_another_encoding_is_refused_until_it_is_named(tmp_path):
    (tmp_path / "old.csv").write_bytes(CSV.encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path / "old.csv")
    assert rows_of(read(tmp_path / "old.csv", encoding="cp1252")) == ROWS


def test_a_pool_may_be_one_text_a_line(tmp_path):
    (tmp_path / "pool.txt").write_text('one, "two"\n\nthree\n')
    assert read(FRAME, tmp_path / "pool.txt").pool.sample["text"].tolist() == [
        'one, "two"',
        "three",
    ]


def test_spellings_of_a_label_are_one_class_with_a_warning():
    labeled = table(text=list("abcde"), label=[1, "007", "Yes", "Yes", " yes"])
    task = read(labeled, table(text=list("fgh"), label=["1.0", 1.0, "\uff39ES"]), noisy=True)
    assert task.classes.names == ["007", "1", "Yes"]
    assert task.pool.labels.tolist() == [1, 1, 2]
    assert any('" yes" as "Yes"' in warning for warning in warnings_for(task, None))


def test_one_table_is_both_the_labeled_rows_and_the_pool():
    task = read(table(text=list("abcd"), label=["x", None, "y", ""]))
    assert rows_of(task) == [["a", "x"], ["c", "y"]]
    assert task.pool.sample["text"].tolist() == ["b", "d"]


def test_what_looks_wrong_is_counted_and_test_texts_leave_the_pool():
    labeled = table(text=["a", "a", "b", ""], label=["x", "y", "x", "x"])
    noisy = table(text=["c", "t", "d"], label=["x", "y", ""])
    task = read(labeled, noisy, noisy=True, test=table(text=["t"], label=["x"]))
    assert (task.usable.rows - task.first_pool_row).tolist() == [0, 2]
    warnings = "\n".join(warnings_for(task, None))
    for expected in ("empty text", "conflicting", "test table", "as unlabeled", "one labeled row"):
        assert expected in warnings


@pytest.mark.parametrize(
    ("noisy", "message"),
    [
        (table(id=["p", "q"], text=["a", "b"], label=["NA", "new"]), r'"new", in row 2 \(id q\)'),
        (table(id=["p", "p"], text=["a", "b"], label=["NA", "NA"]), r"ids: p \(rows 1, 2\)"),
        (table(text=["a" * 1_000_001], label=["NA"]), "more than 1,000,000 characters"),
    ],
)
def test_bad_noisy_rows_are_named(noisy, message):
    with pytest.raises(InputError, match=message):
        read(FRAME, noisy, noisy=True)


def test_a_half_filled_pair_column_is_named():
    with pytest.raises(InputError, match=r"only one of .* rows 2, 4"):
        read(FRAME.assign(text_pair=["b", "", "b", None]))


@pytest.mark.parametrize(("limit", "classes"), [(MAX_CLASSES, 10**6), (tasks.MAX_LABELED, 2)])
def test_a_table_past_a_limit_is_refused(limit, classes):
    with pytest.raises(InputError, match=f"{limit:,}"):
        read(table(text="a", label=[str(row % classes) for row in range(limit + 1)]))


@pytest.mark.parametrize("padded", ["{}", " {}", "{}\t", "\u3000{}", "{}\xa0", "\n{}\r\n"])
def test_a_padded_pool_text_is_still_known_as_a_labeled_or_test_text(padded):
    pool = table(text=["é", padded.format("third"), "new", padded.format("held out"), "thi rd"])
    task = read(FRAME, pool, test=table(text=["held out"], label=["NA"]))
    assert task.overlap.tolist() == [False, True, False, False, False]
    assert task.leaked.tolist() == [False, False, False, True, False]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.csv", ["a.csv"]),
        ("?.*", ["a.csv", "b.tsv"]),
        ("*/[c-d].csv", ["sub.csv/c.csv"]),
        ("**/*.csv", ["a.csv", "sub.csv/c.csv", "sub.csv/deep/d.csv"]),
    ],
)
def test_a_glob_matches_tables_and_skips_hidden_files(pattern, found, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.tsv", "_x.csv", ".y/c.csv", "sub.csv/c.csv", "sub.csv/deep/d.csv"):
        StoragePath.of(f".data/{name}").write(b"text\nsoup\n")
    parts = parts_of(f".data/{pattern}", "unlabeled", ReadOptions())
    assert [part.name for part in parts] == [f".data/{name}" for name in found]
