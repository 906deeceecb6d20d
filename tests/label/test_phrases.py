import pytest

from raysst import InputError
from raysst.core.storage import StoragePath
from raysst.label.phrases import PHRASES, PairRules, read_phrases

DOCUMENT = (
    "Dr. Lee fitted the model. However, the loss stayed high. However large it was, we went on. "
    "Thus, we added more rows. The last run was quick."
)


def test_a_linking_phrase_labels_a_pair_and_is_removed():
    pairs = list(PairRules(PHRASES, 0).pairs_in("d", DOCUMENT))
    assert [(p["text"], p["text_pair"], p["label"]) for p in pairs if p["label"] != "neutral"] == [
        ("Dr. Lee fitted the model.", "The loss stayed high.", "contrasting"),
        ("However large it was, we went on.", "We added more rows.", "reasoning"),
    ]
    neutral = [p["id"][2:].split("-") for p in pairs if p["label"] == "neutral"]
    assert min(abs(int(first) - int(second)) for first, second in neutral) > 1


def test_phrases_come_from_a_file(tmp_path):
    (tmp_path / "good.yaml").write_text("no: [Thus]")
    (tmp_path / "bad.yaml").write_text("- Thus")
    rules = PairRules(read_phrases(StoragePath.of(tmp_path / "good.yaml")), 0)
    assert {pair["label"] for pair in rules.pairs_in("d", DOCUMENT)} == {"no", "neutral"}
    with pytest.raises(InputError, match="phrases by label"):
        read_phrases(StoragePath.of(tmp_path / "bad.yaml"))


def test_a_word_with_combining_marks_counts_once():
    document = "The loss stayed high. However, शिकायतें. Thus, यह सही है."
    assert [pair["label"] for pair in PairRules(PHRASES, 0).pairs_in("d", document)] == ["neutral"]
