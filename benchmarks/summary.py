"""The mean over labeled sets of every figure in results/, a table for each method and setting."""

from pathlib import Path

import pandas as pd

if __name__ == "__main__":
    for path in sorted(Path("results").glob("*.jsonl")):
        results = pd.read_json(path, lines=True)
        if "task" in results:
            results["settings"] = results["settings"].map(str)
            results["kind"] = results["set"].str.rpartition("-")[0]
            rows = [name for name in ("task", "kind", "entry") if name in results]
            latest = results.drop_duplicates([*rows, "set", "method", "settings"], keep="last")
            for kind, own in latest.groupby(["method", "settings"]):
                groups = own.drop(columns="set").groupby(rows)
                means = groups.mean(numeric_only=True).assign(sets=groups.size())
                if kind[0] in means:
                    means["spread"] = groups[kind[0]].std()
                print(path.stem, *kind)
                print(means.dropna(axis=1, how="all").round(1).to_string(), end="\n\n")
