"""The sentences of a document, by ICU's rules and the abbreviations of English."""

import re
from itertools import accumulate, pairwise

from icu4py.breakers import SentenceBreaker

# ICU ends a sentence at each full stop before a capital, and at no other. So it is shown a copy of
# the same length, in which the exceptions are masked.
_ABBREVIATION = re.compile(
    r"(?<![^\s(\[.-])(?:"
    r"(?:Dr|Mrs?|Ms|Prof|St|Mt|Gen|Gov|Sen|Rep|Rev|Lt|Col|Capt|Sgt|(?i:e\.g|i\.e|cf|vs?|viz))\."
    r"|(?i:figs?|eqn?s?|tabs?|sect?s?|refs?|chap|ch|app|alg|suppl|vol|nos?|pp?|ca|approx|resp"
    r"|al|etc|spp?|wt|inc|ltd|co|corp|jr|jan|feb|mar|apr|aug|sept?|oct|nov|dec)"
    r"\.(?= ?(?:[(\[\da-z]|[A-Z]+[.\d]))"  # "Fig. S2", "et al. [3]"
    r"|[A-Z]\.(?! (?:However|Thus|Therefore|The|This|These|It|We|In|As|On) ?[ ,])"  # an initial
    r")|[?!](?=[\"'\u201d\u2019)]+ [a-z])"  # the end of a quotation
)
_CITATION = re.compile(r"(?<=[a-z)][.?!])(?:(?:\[[\d,\u2013 -]+\])+|\d[\d,\u2013-]*(?= [A-Z]))")
_SMALL_OPENING = re.compile(r"(?<=[^.]{2}\. )(?:[a-z]|\d(?=\d* ?[a-z]))")  # "mRNA", "20 rats"


def sentences_of(document: str) -> list[str]:
    """Only white space is changed. A blank line ends a sentence, and a single line break none."""
    sentences = []
    for paragraph in re.split(r"\n[^\S\n]*\n", document):
        text = " ".join(paragraph.split())
        masked = _ABBREVIATION.sub(lambda found: found[0][:-1] + "_", text)
        masked = _CITATION.sub(lambda found: ")" * len(found[0]), masked)
        masked = _SMALL_OPENING.sub("X", masked)
        ends = accumulate(map(len, SentenceBreaker(masked, "en")), initial=0)
        sentences += [text[start:end].strip() for start, end in pairwise(ends)]
    return sentences
