"""Pools of 10,000 to 1,000,000 rows: the driver's memory, and how time grows with rows."""

import os
import tempfile
import time
from pathlib import Path

import ray

from benchmarks.large import news_folder, pool_of, tiny_encoder
from benchmarks.measure import Timeline, peak_memory, record
from benchmarks.tasks import PLAIN
from raysst.config import Plan, resolve
from raysst.engine.committee import RayCommittee
from raysst.engine.placement import Placement, Share
from raysst.engine.session import session
from raysst.engine.shards import shard
from raysst.storage import Place
from raysst.workflow.train import load_inputs, train


def one_pass(plan: Plan, workers: int) -> dict[str, float]:
    """Seconds to read, tokenise and score every row, with single-thread workers."""
    timeline = Timeline()
    plan, task, pretrained, _ = load_inputs(plan)
    read = timeline.now()
    blocks = shard(task, pretrained.encoder.vocabulary)
    tokenise = timeline.now() - read
    placement, rows = Placement(Share(1), 1, workers - 1), task.usable.rows
    arguments = ([pretrained.encoder], lambda: blocks, len(task.classes), plan.settings, placement)
    with RayCommittee.open(*arguments) as committee:
        actors = [*committee.members, *committee.scorers]
        ray.get([actor.score.remote("warm-up", rows[:8]) for actor in actors])
        start = time.perf_counter()
        committee.score({0: rows})
        score = time.perf_counter() - start
    return {"read": read, "tokenise": tokenise, "score": score, "total": read + tokenise + score}


def main(news: Path, scratch: Path) -> None:
    os.environ["RAYSST_CACHE"] = ""
    given = {"labeled": news / "labeled-0.csv", "model": tiny_encoder(news, scratch), **PLAIN}
    given |= {"tuning": "every-round", "shares": "labeled"}
    for rows in (10_000, 100_000, 1_000_000):
        pool = scratch / str(rows)
        pool.mkdir()
        for index, frame in enumerate(pool_of(news, rows)):
            frame.to_parquet(pool / f"{index}.parquet")
        with session():
            with peak_memory() as peaks:
                timeline = Timeline()
                train(resolve("rst", given | {"unlabeled": pool}), Place.of(f"{pool}-run"))
            record("scale", rows=rows, run_seconds=timeline.now(), **peaks)
            plan = resolve("rst", given | {"unlabeled": pool, "classifiers": 1})
            for workers in (2, 1) if rows == 100_000 else (2,):
                record("scale", rows=rows, workers=workers, **one_pass(plan, workers))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(news_folder(__doc__), Path(folder))
