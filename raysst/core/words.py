"""The words of a text in any script, by ICU's rules and its dictionaries for unspaced languages."""

from icu4py.breakers import WordBreaker


def segments(text: str) -> list[str]:
    """The words, and all that stands between them. Joined, they are the text again."""
    # ICU's own offsets count UTF-16 units, so they are no indices into a Python string.
    # It takes UTF-8, in which half of a surrogate pair becomes "?".
    return list(WordBreaker(text.encode(errors="replace").decode(), "und"))


def is_word(segment: str) -> bool:
    return segment.isalnum() or any(map(str.isalnum, segment))


def words(text: str) -> list[str]:
    """The segments that hold a letter or a digit."""
    return [segment for segment in segments(text) if segment != " " and is_word(segment)]
