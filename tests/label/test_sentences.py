import random

import pytest

from raysst.label.sentences import sentences_of


@pytest.mark.parametrize(
    "document",
    [
        "Dr. Lee fitted it.|Prof. J. K. Smith did not.|The U.S. Army did.",
        "We use metrics, e.g. BLEU, i.e. Papineni's.|It is ours vs. BERT, cf. Table 2.",
        "Kim et al. (2019) and Li et al. [3] agree.|So did Wu et al.|However, Ng et al. did not.",
        "See Fig. 2.|Figs. 3 and 4, Eq. (3), Sec. 4.1 and Tab. S1 agree.|No. 5 is on pp. 3-4.",
        "We gave vitamin D.|However, E. coli grew for approx. 5 h.|The answer is no.|Thus, we go.",
        "It works.[1]|It is known.12,13|It binds [4].|mRNA is made.|20 rats died.",
        'He asked "why?" and left.|(It was 3.5 mm long.)|Was it?|Yes!',
        "all is in lower case.|however, it is split.",
        "The key is B♭ major.|It has ∯ and ȸ in it 😀.|Thus, 😀 stays.",
        "It is known.[101, 112, 123, 134, 145, 156, 167, 178, 189, 190] and more.|Thus, we go.",
    ],
)
def test_sentences_end_where_a_reader_ends_them(document):
    assert sentences_of(document.replace("|", " ")) == document.split("|")


def test_a_blank_line_ends_a_sentence_and_a_line_break_does_not():
    assert sentences_of("Title\r\n \r\n\r\nIt goes\nOn.\n\n") == ["Title", "It goes On."]


def test_nothing_is_lost():
    pieces = ["Dr.", "et al.", "a", "B", "♭", "😀", "[1, 2]", "7", "।", "。", "\0", *'.?!)" \n  ']
    document = "".join(random.Random(0).choices(pieces, k=20_000))
    assert "".join("".join(sentences_of(document)).split()) == "".join(document.split())
