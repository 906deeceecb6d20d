import numpy as np
import pandas as pd
import pytest

from raysst.core.problem import Labeled
from raysst.core.settings import WctSettings
from raysst.data.copies import copies_among, wording_hashes, wordings
from raysst.data.learned import Learned
from raysst.methods.noise import withheld
from tests import topics

TEXTS = topics.table(120, 0)["text"].tolist()


def groups_of(texts, chunks=1):
    table = pd.DataFrame({"text": texts, "text_pair": ""})
    return copies_among([table.iloc[at] for at in np.array_split(table.index, chunks)], len(texts))[
        0
    ]


@pytest.mark.parametrize(
    "form",
    [
        str.upper,
        "RT @someone: {} https://example.org/x".format,
        "{}! Thank you, sent from my phone".format,
        "I would like to know this too, and so would all my friends here. > {}".format,
        lambda text: text.partition(" ")[2],
    ],
)
def test_near_copies_share_a_group_and_other_texts_do_not(form):
    assert groups_of(TEXTS + list(map(form, TEXTS)), 3).tolist() == [*range(120)] * 2


def test_texts_with_no_words_are_copies_only_of_themselves():
    assert groups_of(["?!", ":)", "?!", "@ann", "@bo"]).tolist() == [0, 1, 0, 3, 4]


@pytest.mark.parametrize("seed", range(10))
def test_no_fold_or_split_parts_a_group_or_takes_a_whole_class(seed):
    rng = np.random.default_rng(seed)
    rows = Labeled(np.arange(80), rng.geometric(0.4, 80), rng.integers(40, size=80))
    folds, (kept, held) = rows.folds(3, rng), rows.split(0.3, rng)
    unlearned = withheld(rows, WctSettings(seed=seed, withhold=0.4))
    for values in (folds, np.isin(rows.rows, held.rows), unlearned):
        assert (pd.Series(values).groupby(rows.groups).nunique() == 1).all()
    for learned in (kept, *(rows[folds != k] for k in range(3))):
        assert set(learned.labels) == set(rows.labels)
    assert len(held) > 0 < unlearned.sum() <= 32


@pytest.mark.parametrize(
    "texts",
    [
        ["काम", "कीमा", "कमी", "कम"],
        ["பல்", "பால்", "புல்", "பூல்"],
        ["你好 包裹还没有到@kefu请处理", "你好 我想退款@kefu谢谢"],
        ["看 https://a.cn/1包裹还没有到", "看 https://a.cn/1我想退款"],
    ],
)
def test_texts_that_differ_in_vowel_signs_or_beside_an_address_are_no_copies(texts):
    assert groups_of(texts).tolist() == [*range(len(texts))]


def test_copies_are_found_in_every_script_whatever_their_punctuation():
    texts = ["मेरा कार्ड नहीं आया", "我的卡还没有到", "it isn't here.Send it"]
    copies = ["मेरा कार्ड, नहीं आया!", "@kefu 我的卡还没有到。", "It isn\u2019t here. Send it"]
    assert groups_of(texts + copies).tolist() == [0, 1, 2] * 2


def rows_of(texts):
    return [pd.DataFrame({"text": texts, "text_pair": ""})]


def hashes_of(texts):
    return wording_hashes(wordings(*rows_of(texts)))


def test_a_published_model_rules_rows_out_but_names_none():
    learned, others = ([f"{word} {at}" for at in range(2000)] for word in ("seen", "unseen"))
    config = Learned().adding(hashes_of(learned)).noted_in("{}")
    public, private = (Learned.of(config, np.sort(hashes_of(known))) for known in (others, learned))
    learned, others = rows_of(learned), rows_of(others)
    assert public.among(learned).all()
    assert public.among(others).mean() == pytest.approx(0.75, abs=0.04)
    assert (public.among(learned, 0.01).all(), public.among(others, 0.01).any()) == (True, False)
    assert (private.among(learned).all(), private.among(others).any()) == (True, False)


def test_rows_that_a_released_run_learned_are_known_to_it_and_to_its_descendants():
    texts = ["मेरा कार्ड नहीं आया", "我的卡还没有到", "It isn't here, @shop", "काम", "Send it"]
    # What a released run stored for the first three.
    config = '{"raysst_learned": [[2, "wA=="]]}'
    exact = np.array([3268748028261743491, 7989869667371013804, 10529114857752811369], np.uint64)
    parent = Learned.of(config, exact)
    assert parent.among(rows_of(texts)).tolist() == [True, True, True, False, False]
    child = parent.adding(hashes_of(["काम"]))
    opened = Learned.of(child.noted_in(config), child.exact)
    assert opened.among(rows_of([*texts, "कीमा"])).tolist() == [True] * 4 + [False] * 2
    assert Learned.of(child.noted_in(config), exact[:0]).among(rows_of(texts[:4])).all()


def test_the_hash_of_a_wording_never_changes():
    assert hashes_of(["मेरा कार्ड, 我的卡 isn't"]).tolist() == [1655482868842994924]
