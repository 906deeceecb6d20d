"""Write a task's tables in DATA/TASK, from its publisher's files or through `datasets`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.rebuild.sources import SOURCES, Source, from_dataset
from benchmarks.rebuild.tables import tables_of


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the tasks")
    parser.add_argument("task", help=f"with --files, one of {', '.join(SOURCES)}")
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument("--files", type=Path, metavar="FOLDER", help="the publisher's files")
    origin.add_argument("--dataset", metavar="NAME", help="a name or folder for `datasets`")
    parser.add_argument("--columns", nargs=2, default=["text", "label"], help="of --dataset")
    parser.add_argument("--labeled-rows", type=int, help="default: the task's own, or 300")
    flags = parser.parse_args(arguments)
    folder, source = flags.data / flags.task, SOURCES.get(flags.task)
    if folder.exists():
        parser.error(f"{folder} exists already")
    if flags.files and not source:
        parser.error(f"--files reads only {', '.join(SOURCES)}")
    rows = source.read(flags.files) if flags.files else from_dataset(flags.dataset, *flags.columns)
    tables = tables_of(rows, flags.labeled_rows or (source or Source).labeled_rows)
    folder.mkdir(parents=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
        print(f"{name}.csv: {len(table):,} rows")


if __name__ == "__main__":
    main()
