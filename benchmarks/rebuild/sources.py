"""Each publisher's files as one table.

The columns are text and label, and where the source has them, test (a boolean), noisy (a label)
and votes (a dict of labels by rule).
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

POLAR = ("negative", "positive")


def _split(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([train.assign(test=False), test.assign(test=True)], ignore_index=True)


def _named(codes: pd.Series, names: Sequence[str]) -> pd.Series:
    """A code of -1 becomes a missing label."""
    return codes.map(dict(enumerate(names)))


def _text_of(path: Path) -> str:
    return path.read_text("utf-8", errors="replace")


def _by_class(texts: dict[str, list[str]]) -> pd.DataFrame:
    return pd.Series(texts, name="text").explode().rename_axis("label").reset_index()


def ag_news(folder: Path) -> pd.DataFrame:
    names = ("World", "Sports", "Business", "Sci/Tech")
    files = ("samples10000valMed.csv", "samplesTest.csv")
    rows = _split(*(pd.read_csv(folder / name, na_filter=False) for name in files))
    return rows.assign(label=_named(rows["gt"], names), noisy=_named(rows["label"], names))


def yelp(folder: Path) -> pd.DataFrame:
    rows = _split(*(pd.read_json(folder / f"{name}_data.json") for name in ("dev", "test")))
    return rows.assign(label=_named(rows["label"], POLAR), noisy=_named(rows["major"], POLAR))


def amazon(folder: Path) -> pd.DataFrame:
    """The files only look like XML. Those of every domain's subfolder are read."""
    reviews = re.compile(r"<review_text>(.*?)</review_text>", re.DOTALL).findall
    files = {name: sorted(folder.rglob(f"{name}.review")) for name in POLAR}
    return _by_class({name: reviews("".join(map(_text_of, own))) for name, own in files.items()})


def ade(folder: Path) -> pd.DataFrame:
    adverse, other = (_text_of(folder / name) for name in ("DRUG-AE.rel", "ADE-NEG.txt"))
    return _by_class(
        {
            "adverse": re.findall(r"^\d+\|([^|]*)", adverse, re.MULTILINE),
            "other": re.findall(r"^\d+ NEG (.*)", other, re.MULTILINE),
        }
    )


def banking77(folder: Path) -> pd.DataFrame:
    rows = _split(*(pd.read_csv(folder / f"{name}.csv") for name in ("train", "test")))
    return rows.assign(label=rows["category"])


def dynasent(folder: Path) -> pd.DataFrame:
    files = (folder / f"dynasent-v1.1-round01-yelp-{name}.jsonl" for name in ("dev", "test"))
    rows = pd.concat([pd.read_json(path, lines=True) for path in files], ignore_index=True)
    return pd.DataFrame({"text": rows["sentence"], "label": rows["gold_label"]})


def sms(folder: Path) -> pd.DataFrame:
    return pd.read_table(folder / "sms.tsv", names=["label", "text"], quoting=csv.QUOTE_NONE)


def wrench(names: Sequence[str], folder: Path) -> pd.DataFrame:
    """The noisy label is the rules' majority; of equals, the earliest rule's."""
    rows = []
    for split in ("train", "valid", "test"):
        for row in json.loads(_text_of(folder / f"{split}.json")).values():
            cast = enumerate(row["weak_labels"])
            votes = {f"rule-{rule:02}": names[code] for rule, code in cast if code >= 0}
            noisy = Counter(votes.values()).most_common(1)[0][0] if votes else None
            rows.append((row["data"]["text"], names[row["label"]], split == "test", noisy, votes))
    return pd.DataFrame(rows, columns=["text", "label", "test", "noisy", "votes"])


def from_dataset(name: str, text: str, label: str) -> pd.DataFrame:
    """A data set that `datasets` loads, with its own test split if it has one."""
    import datasets

    splits = datasets.load_dataset(name)
    rows = splits["train"].to_pandas()
    if "test" in splits:
        rows = _split(rows, splits["test"].to_pandas())
    names = getattr(splits["train"].features[label], "names", None)
    return rows.assign(text=rows[text], label=_named(rows[label], names) if names else rows[label])


@dataclass(frozen=True)
class Source:
    read: Callable[[Path], pd.DataFrame]
    labeled_rows: int = 300


SOURCES = {
    "ade": Source(ade),
    "ag-news": Source(ag_news),
    "amazon": Source(amazon),
    "banking77": Source(banking77, 385),
    "dynasent": Source(dynasent),
    "sms": Source(sms, 80),
    "trec": Source(partial(wrench, ("DESC", "ENTY", "HUM", "ABBR", "LOC", "NUM")), 120),
    "yelp": Source(yelp),
    "youtube": Source(partial(wrench, ("ham", "spam")), 40),
}
