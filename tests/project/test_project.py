import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import raysst
from raysst.project.find import stopping_p
from tests import topics

POOL = topics.table(400, 1)
TRUE, TEXTS = POOL.set_index("id")["label"], POOL.drop(columns="label")


@pytest.fixture
def opened(tiny, tmp_path):
    def project(pool=TEXTS, name="project", **given):
        return raysst.annotate(pool, tmp_path / name, **{"model": tiny} | given)

    return project


def play(project, turns, true=TRUE):
    asked = []
    for _ in range(turns):
        asked.append(project.next(10))
        project.label(true[asked[-1]["id"]])
    return pd.concat(asked, ignore_index=True)


def test_a_seed_repeats_a_session_in_which_only_random_rows_score(opened):
    project = opened(classes=list(topics.TOPICS))
    asked = play(project, 9)
    pd.testing.assert_frame_equal(asked, play(opened(name="again", classes=list(topics.TOPICS)), 9))
    drawn, status = asked["picked"] == "random", project.status()
    assert asked["id"].is_unique and 20 <= drawn.sum() <= 25
    assert set(asked["suggestion"][drawn]) == {""} and "" not in set(asked["suggestion"][~drawn])
    assert (status["labels"], status["score"]["rows"]) == (90, drawn.sum())
    low, high = status["score"]["interval"]["accuracy"]
    test = topics.table(150, 2)
    assert 0.6 < low <= np.mean(project.predict(test["text"]) == test["label"]) <= high
    assert len(status["curve"]) > 3 and status["curve"][-1]["labels"] == 90


def test_it_goes_on_after_the_pool_has_grown_and_refuses_changed_texts(opened):
    with opened(TEXTS[:100]) as project:
        first = play(project, 2)
    with opened(TEXTS[::-1]) as project:
        assert (project.status()["rows"], project.status()["labels"]) == (400, 20)
        later = play(project, 3)
    assert not later["id"].isin(first["id"]).any() and later["id"].isin(TEXTS["id"][100:]).any()
    with pytest.raises(raysst.InputError, match="other texts"):
        opened(TEXTS.assign(text=TEXTS["text"].shift(fill_value="a")))
    assert len(opened().labels()) == 50


def test_no_copy_is_asked_twice_and_no_two_people_get_one_row(opened):
    project = opened(pd.concat([TEXTS[:60]] * 3).drop(columns="id"))
    project.status()
    with ThreadPoolExecutor(4) as people:
        asked = pd.concat(people.map(lambda who: project.next(20, who=who), "abcd"))
    assert sorted(asked["text"]) == sorted(TEXTS["text"][:60])


def test_classes_are_renamed_and_merged_and_a_bad_answer_stores_nothing(opened):
    project = opened(classes=list(topics.TOPICS))
    play(project, 4)
    before = project.status()["classes"]
    project.rename_class("food", "meals")
    project.rename_class("sport", "TRAVEL")
    merged = {"meals": before["food"], "travel": before["sport"] + before["travel"]}
    assert project.status()["classes"] == merged
    for answers in ({"r399": "meals", "r398": "nonsense"}, {"r399": "meals", "no such": "meals"}):
        with pytest.raises(raysst.InputError):
            project.label(answers)
    assert opened(classes=list(topics.TOPICS)).status()["classes"] == merged


def test_search_groups_and_suspects_show_what_is_missing_or_wrong(opened):
    labeled = POOL[POOL["label"] != "travel"][:80]
    project = opened(labeled=labeled)
    assert set(TRUE[project.groups()["ids"][0]]) == {"travel"}
    found = project.search("harbour ticket", 10)
    assert (TRUE[found["id"]] == "travel").mean() >= 0.8 and set(found["found_by"]) == {
        "words",
        "meaning",
    }
    project.label({labeled["id"][0]: "sport"})
    assert project.answers()["id"][0] == labeled["id"][0]


def test_noisy_labels_are_asked_about_where_suspect_and_counted_where_random(opened):
    noisy = topics.corrupted(POOL)
    project, wrong = opened(noisy=noisy), noisy.set_index("id")["label"] != TRUE
    asked = play(project, 6).set_index("id")["picked"]
    assert wrong[asked.index[asked == "suspect"]].mean() > 0.8
    noise = project.status()["noise"]
    assert (noise["rows"], noise["wrong"]) == (20, wrong[asked.index[asked == "random"]].sum())


def test_several_labels_a_row_are_learned(opened):
    pool = topics.tagged(300, 1, none=True)
    project = opened(pool.drop(columns="label"), classes=list(topics.TOPICS), multi_label=True)
    play(project, 8, pool.set_index("id")["label"])
    said = [",".join(names) or "none" for names in project.predict(pool["text"])]
    assert np.mean(said == pool["label"]) > 0.7


def test_find_reads_the_likeliest_first_and_stops_with_nearly_all(opened):
    pool = topics.table(1200, 3)
    pool = pool[(pool["label"] != "food") | (pool.index < 180)]
    project, read = opened(pool.drop(columns="label"), classes=topics.TOPICS, find="food"), 0
    while not (status := project.status())["stop"]:
        read += len(play(project, 2, pool.set_index("id")["label"]))
        assert read != 80 or project.status()["found"] >= 57
    assert status["found"] >= 57 and read < 0.8 * len(pool) and status["left"] <= 2


@pytest.mark.parametrize("seed", range(5))
def test_the_stopping_test_is_the_least_p_over_all_latest_runs(seed):
    rng = np.random.default_rng(seed)
    hits, unread = rng.random(300) < np.linspace(0.6, 0, 300) ** 3, int(rng.integers(10, 200))
    missed = int(hits.sum() / 0.95) + 1 - hits.sum()
    runs = [(hits[-size:].sum(), size) for size in range(1, 301)]
    each = [stats.hypergeom.cdf(k, unread + size, missed + k, size) for k, size in runs]
    assert stopping_p(hits, 0, unread) == pytest.approx(min(each))


def test_the_command_that_it_shows_trains_on_its_labels(opened, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TEXTS.rename(columns={"text": "body"}).to_csv("my pool.csv", index=False)
    project = opened("my pool.csv", text_column="body", classes=topics.TOPICS)
    play(project, 6)
    result = cli(*shlex.split(project.command)[1:], "--frozen", engine="local", folds=2)
    assert result.code == 0, result.err
    rows = raysst.load("run").metrics["rows"]
    assert (rows["labeled"], rows["suggested"]) == (60, 40)
    assert "on 60 rows" in cli("evaluate", "run", project.path).out


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"pool": TEXTS.assign(id="a")}, "duplicate ids"),
        ({"classes": ["a", "b"], "find": "c"}, "names no class"),
        ({"model": "no/such"}, "Cannot load"),
    ],
)
def test_bad_input_leaves_no_project(opened, tmp_path, given, cause):
    with pytest.raises(raysst.InputError, match=cause):
        opened(**given)
    assert not (tmp_path / "project").exists()
