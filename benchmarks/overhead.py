"""The first two rounds of an RST run through Ray and in one process, start-up aside."""

import tempfile
from contextlib import suppress

from benchmarks.measure import Timeline, record
from benchmarks.tasks import Case, cases
from raysst.methods.progress import Stage
from raysst.storage import Place
from raysst.workflow.train import train


class Enough(Exception):
    """The third round has begun."""


def two_rounds(case: Case, engine: str) -> float:
    timeline = Timeline()

    def listen(stage: Stage) -> None:
        timeline(stage)
        if stage.round == 3:
            raise Enough

    with tempfile.TemporaryDirectory() as out, suppress(Enough):
        train(case.plan(engine=engine), Place.of(out), listener=listen)
    return timeline.stages[-1][1] - timeline.began("training")


if __name__ == "__main__":
    for case in cases(__doc__):
        ray, local = two_rounds(case, "ray"), two_rounds(case, "local")
        record("overhead", **case.name, ray_seconds=ray, local_seconds=local, ratio=ray / local)
