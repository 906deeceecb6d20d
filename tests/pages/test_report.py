from datetime import date
from itertools import combinations, islice

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import raysst
from tests import topics
from tests.pages import HOSTILE, cut_off, is_dark

LONG = f"{HOSTILE} {'x' * 200} {'the a of ' * 60}THE END"


def with_long_texts(rows):
    return rows.assign(text=(rows["text"] + " ") * 20 + LONG)


def many_classes(rows, seed):
    names, rng = list(islice(combinations(topics.WORDS[:24], 2), 77)), np.random.default_rng(seed)
    own = [names[at % 77] for at in range(rows)]
    texts = [" ".join([*name * 3, *rng.choice(topics.WORDS, 6)]) for name in own]
    return pd.DataFrame(
        {"text": texts, "label": [f"the_long_class_of_{a}_and_{b}" for a, b in own]}
    )


def tables(kind):
    make = {"several": topics.tagged, "77 classes": many_classes}.get(kind, topics.table)
    labeled, pool, test = make(231 if kind == "77 classes" else 90, 0), make(300, 1), make(154, 2)
    if kind == "pairs":
        labeled, pool, test = map(topics.paired, (labeled, pool, test))
    if kind == "votes":
        wrong = pool["label"].shift()
        votes = {
            f"a_rule_named_{k}": pool["label"].mask(pool.index % k == 1, wrong)
            for k in range(2, 32)
        }
        noisy = with_long_texts(pool).drop(columns="label").assign(**votes)
        return {"labeled": labeled, "noisy": noisy, "vote_columns": list(votes)}
    pool = with_long_texts(pool).drop(columns="label")
    if kind == "names only":
        return {"unlabeled": pool, "classes": topics.TOPICS}
    return {"labeled": labeled, "unlabeled": pool, "test": test}


@pytest.mark.parametrize(
    "kind", ["one label", "several", "votes", "pairs", "77 classes", "names only"]
)
def test_nothing_is_cut_off_or_hidden(kind, tiny, visit, tmp_path):
    train = raysst.wct if kind == "votes" else raysst.rst
    given = {"model": tiny, "frozen": True, "engine": "local", "folds": 2, "chunks": 1}
    run = train(out=tmp_path / "my-run", **tables(kind), **given)
    for width, media in ((1280, "screen"), (390, "screen"), (720, "print")):
        page = visit((tmp_path / "my-run/report.html").as_uri(), width, color_scheme="dark")
        page.emulate_media(media=media)
        assert is_dark(page) == (media == "screen")
        assert page.locator(".headline").inner_text() == run.metrics["headline"]
        assert page.locator(".headline").bounding_box()["y"] < 100
        if media == "screen":
            assert "THE END" not in page.inner_text("body")
            page.locator("td summary").first.click()
        assert "THE END" in page.inner_text("body")
        assert not cut_off(page)
    said = page.inner_text("body")
    assert "`" not in said and "my-run" in said and str(date.today().year) in said
    for link in page.locator("nav a").all():
        expect(page.locator(link.get_attribute("href"))).to_be_visible()
    if kind == "votes":
        assert page.locator("h2").first.inner_text() == "The noisy labels"
        assert all(source in said for source in run.metrics["sources"])


def test_mistakes_and_precision_are_those_of_the_test_rows(given, visit, tmp_path):
    """A fifth of the test labels are wrong, and none of the others."""
    test = topics.corrupted(topics.table(150, 2))
    run = raysst.rst(out=tmp_path, **given("rst", frozen=True, test=test))
    page = visit((tmp_path / "report.html").as_uri())
    wrong = int((test["label"] != run.predict(test)).sum())
    pairs = {
        row.locator("[data-name=pair]").text_content(): int(
            row.locator("[data-name=mistakes]").text_content()
        )
        for row in page.locator("tr:has([data-name=pair])").all()
    }
    assert sum(pairs.values()) == wrong > 20
    right = page.locator("[data-name='precision there']").first.text_content()
    asked = float(page.locator("[data-name='asked for']").first.text_content())
    sure = np.array(run.predict(test, precision=asked))
    assert float(right) == pytest.approx((sure == test["label"])[sure != ""].mean(), abs=1e-3)
