import numpy as np
import pandas as pd
import pytest

from raysst.core.arrays import softmax
from raysst.core.errors import InputError
from raysst.data.grouping import Grouping
from raysst.evaluate.counting import Checked, Correction


@pytest.mark.parametrize("skill", [0, 1.5, 4])
def test_intervals_hold_however_biased_the_model_and_narrow_with_its_skill(skill):
    rng, holds, widths = np.random.default_rng(0), [], []
    for _ in range(150):
        group = rng.random(2000) < 0.2
        labels = np.where(
            group, *(rng.choice(3, 2000, p=p) for p in ([0.45, 0.4, 0.15], [0.6, 0.3, 0.1]))
        )
        truth = np.eye(3)[labels]
        chances = softmax(skill * truth + rng.normal(size=truth.shape) + [0, 0, 1])
        checked = Checked(truth[:200], chances[:200], np.ones(200), np.arange(200))
        correction = Correction(checked, chances.mean(0), 2000, 1, False)
        each = (
            correction.overall,
            correction.within(chances[group].mean(0), group.sum(), group[:200]),
        )
        for shares, true in zip(each, (truth.mean(0), truth[group].mean(0)), strict=True):
            assert shares.values.sum() == pytest.approx(1)
            holds.append((shares.interval[0] <= true) & (true <= shares.interval[1]))
        widths.append(np.ptp(each[0].interval, axis=0)[0])
    assert np.mean(holds[::2]) > 0.92 and np.mean(holds[1::2]) > (0.88 if skill else 0.75)
    alone = 2 * 1.96 * np.sqrt(0.57 * 0.43 / 200)
    assert np.mean(widths) < alone * {0: 1, 1.5: 0.85, 4: 0.4}[skill]


def grouped(cells, every):
    frames = [pd.DataFrame({" When ": [cell]}) for cell in cells]
    grouping = Grouping.of(frames, "when", every)
    return [grouping.groups(frame).iloc[0] for frame in frames]


@pytest.mark.parametrize(
    "cells",
    [
        ["2015-02-01", "2015-02-22 23:35"],
        ["2015-02-01T00:10:00+09:00", "2015-02-22 23:35:52 -0800"],
        ["01/02/2015", "22/02/2015"],
        ["2/1/2015 9:05", "2/22/2015 23:35"],
        ["2/1/15", "2/22/15"],
        ["01.02.2015", "22.02.2015"],
        ["Feb 1, 2015", "Feb 22, 2015"],
        ["2015/02/01", "2015/02/22"],
        ["Sun Feb 01 23:35:52 +0000 2015", "Sun Feb 22 23:35:52 +0000 2015"],
        list(pd.to_datetime(["2015-02-01", "2015-02-22"])),
    ],
)
def test_dates_count_on_the_day_that_is_written(cells):
    assert grouped([*cells, None], "day") == ["2015-02-01", "2015-02-22", "(empty)"]
    assert grouped(cells, "week") == ["2015-01-26", "2015-02-16"]
    assert grouped(cells, "month") == ["2015-02"] * 2


@pytest.mark.parametrize(
    ("cells", "every", "cause"),
    [
        (["01/02/2015", "03/02/2015"], "day", "day or the month first"),
        (["2015-02-01", "soon"], "day", '"soon", which is no date'),
        (["Delta"], "week", "no date"),
        (["2015-02-01"], "year", "day, week or month"),
    ],
)
def test_dates_in_doubt_are_refused(cells, every, cause):
    with pytest.raises(InputError, match=cause):
        grouped(cells, every)
