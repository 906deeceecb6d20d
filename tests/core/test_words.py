import pytest

from raysst.core.words import segments, words
from raysst.train.views import _concepts, around


@pytest.mark.parametrize(
    "spaced",
    ["मेरी शिकायत दर्ज करें", "كَتَبَ الوَلَدُ", "don't pay 3.5", "가방 배송", "café a\u0301b"],
)
def test_a_word_keeps_its_marks(spaced):
    assert words(f"({spaced}!) 😀") == spaced.split()


@pytest.mark.parametrize("spaced", ["我们 需要 退款", "ฉัน ต้องการ เงิน"])
def test_words_are_found_where_there_are_no_spaces(spaced):
    assert words(spaced.replace(" ", "")) == spaced.split()


def test_segments_lose_nothing_beyond_16_bits_and_survive_half_a_surrogate_pair():
    text = "😀 𝒜b\0 one\r\n two ♭"  # noqa: RUF001
    assert "".join(segments(text)) == text
    assert segments("a\ud83db") == ["a", "?", "b"]


@pytest.mark.parametrize(
    ("keywords", "text", "context"),
    [
        ("退款", "我们需要退款谢谢", "我们需要退款谢谢"),
        ("यत", "मेरी शिकायत दर्ज करें", None),
        ("i", "In it", None),
        ("i", "So I'm here", "So I'm here"),
        ("c++", "a b c d e f C++ g h i j k l", "b c d e f C++ g h i j k"),
        ("pain,pain kill", "my pain killer", "my pain killer"),
    ],
)
def test_a_keyword_is_a_whole_word_in_every_script(keywords, text, context):
    assert around(_concepts(f"{keywords};other")[0], text) == context
