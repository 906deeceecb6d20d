"""Which of a noisy table's labels are classes, which mean "no vote", and which are invalid.

A label's key is its normalized spelling, from `label_key`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from raysst.core.words import is_word, segments, words
from raysst.data.cells import SEPARATORS, LabelForm, as_json, label_key, parsed
from raysst.data.columns import listing, quoted
from raysst.data.label_sets import is_none
from raysst.data.labels import NO_CLASS, Classes

_NO_VOTE = {"abstain", "abstained", "no vote", "skip", "skipped", "?", "nan", "<na>"}
_NO_VOTE |= {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # Excel errors
_MISSING = {"na", "null", "nil", "-", "unsure", "not sure"}  # each may also be a class
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_FIELD = "(?:answer|category|class|classification|intent|label|output|prediction|sentiment|topic)"
_HEADING = re.compile(rf"(?i)[\s*#{{\"']*(?:the |final )?{_FIELD}(?: is:?|[\s*\"']*?[:=])[\s*]*")
_WRAPPINGS = re.compile(
    r"(?i)(?:\*+|_+|`+|[\"'\u201c\u2018\[(<]+)(?P<a>.+?)(?:\*+|_+|`+|[\"'\u201d\u2019\])>]+)[.!:]?"
    rf"|{_HEADING.pattern[4:]}(?P<b>.+?)\s*}}?|(?P<c>.+?)!"
)
_REFUSAL = re.compile(
    r"\b(?:cannot|can['\u2019]t|unable to|not able to|(?:im|not )possible to) (?:be )?"
    r"(?:answer|assist|categori|classif|decide|determine|help with|provide)"
    r"|^(?:i['\u2019]m |i am )?sorry,|^as an ai\b|^i(?: don['\u2019]t| do not) know$"
)
_REASON = re.compile(
    r"(?i)\n|\s[-\u2013(]|\u2014|[:.!]\**\s|[\uff1a\u3002]"
    r"|,?\s(?=because |since )|,(?= (?:it|this|as) )"
)
_DOUBT = r"(?:no|non|not|never|neither|nor|cannot|false|unlikely|doubt\w*|hardly|\w+n['\u2019]t)"
# No list of negations is complete. So a sentence gives a class only if it says nothing else.
_AFFIRMING = frozenset(
    words(
        f"{_FIELD[3:-1]} i i'd we it it's this that the a an is are was be been would will can "
        "should as of to in into under for with on about my your given following above final "
        "correct best overall main primary most likely probably clearly definitely think believe "
        "say choose classify classified categorize categorized labeled labelled rate considered "
        "belongs falls fits seems appears looks like sounds has expresses describes discusses "
        "concerns relates related text message sentence statement review tweet post comment email "
        "article question ticket passage document request issue tone stance intent emotion sure"
    )
)
_GRAMMAR = frozenset(("the", "is", "it", "this", "that"))
_MARKUP = frozenset("*`\"'\u201c\u201d\u2018\u2019[]()<>{}:.!,")


@dataclass(frozen=True)
class NoisyLabels:
    """How one noisy table's labels are read."""

    classes: Classes
    marks: frozenset[str]  # the keys that mean "no vote"
    named: bool  # whether the user named the marks
    invalid: Sequence[str] = ()  # the commonest labels that name no class
    unreviewed: Sequence[str] = ()  # the classes that only this table has
    lenient: bool = True  # whether an invalid label is dropped, rather than refused

    def __call__(self, cell: str) -> tuple[str, str]:
        """The cell to use in place of this one ("" for no vote), and any warning to count."""
        parts = self.parts(cell)
        if self.classes.form.several:
            read = [(part, "") if is_none(part) else self._read(part) for part in parts]
            labels = [label for label, _ in read if label]
            return as_json(labels) if labels else "", max((why for _, why in read), default="")
        if len(parts) > 1:
            return ("", "with several labels, which do not count") if self.lenient else (cell, "")
        return self._read(parts[0] if self.classes.code_of(cell) < 0 and parts else cell)

    def parts(self, cell: str) -> list[str]:
        parts = self.classes.parts(cell)
        explained = (
            self.classes.form.several and min(map(self.classes.code_of, parts), default=0) < 0
        )
        return self.classes.parts(opening(cell)) if explained else parts

    def unlearned(self, cell: str) -> list[str]:
        """A cell's labels that are no class, nor a way to give no vote."""
        keys = {part: label_key(part) for part in self.parts(cell) if not self._read(part)[0]}
        voted = (part for part, key in keys.items() if key not in self.marks)
        return [part for part in voted if not (is_none(part) or _REFUSAL.search(keys[part]))]

    def _read(self, spelling: str) -> tuple[str, str]:
        key, code = label_key(spelling), self.classes.code_of(spelling)
        if key in self.marks:
            advice = "" if self.named else " (--abstain names another mark, and --classes a class)"
            return "", f'in which "{key.upper() if spelling.isupper() else key}" is no vote{advice}'
        if code >= 0 and self.classes.names[code] in self.unreviewed:
            return spelling, f"in a class that no labeled row has ({_shown(self.unreviewed)})"
        if code >= 0 or not key:
            return spelling, ""
        if name := self.class_in(spelling):
            return name, "whose label is read as the one class that it names"
        if not self.lenient:
            return spelling, ""
        return "", (
            f"whose label is no class, and does not count ({_shown(self.invalid)}; "
            "--classes names the classes)"
        )

    def class_in(self, answer: str) -> str:
        """The class of "**Sport**", "It is about sport." or "Sport: the text tells of a game."."""
        last = answer.strip().rpartition("\n")[2]
        readings = {answer, opening(answer), last if _HEADING.match(last) else ""}
        codes = set(map(self._affirmed, readings)) - {-1}
        return self.classes.names[codes.pop()] if len(codes) == 1 else ""

    def _affirmed(self, sentence: str) -> int:
        if (code := self.classes.code_of(_unwrapped(sentence.strip()))) >= 0:
            return code
        pieces = segments(label_key(sentence)[:300].replace("\u2019", "'").lstrip("# "))

        def is_filler(piece: str) -> bool:
            return piece in _AFFIRMING or piece in _MARKUP or piece.isspace()

        before, after = (len(list(takewhile(is_filler, side))) for side in (pieces, pieces[::-1]))
        ends = range(len(pieces), len(pieces) - min(after, 30) - 1, -1)
        for start, end in ((start, end) for start in range(min(before, 40) + 1) for end in ends):
            name = "".join(pieces[start:end]).strip()
            within = name in _AFFIRMING and any(map(is_word, pieces[end:]))  # "a" in "It is a text"
            if not within and (code := self.classes.code_of(name)) >= 0:
                return code if len(sentence) < 300 else -1
        return -1


def opening(answer: str) -> str:
    """An answer without the reasons that follow it, unless they take it back."""
    if (value := parsed(said := answer.strip())) is not None:
        fields = (
            [value[k] for k in value if _HEADING.match(f"{k}:")] if isinstance(value, dict) else []
        )
        return fields[0] if len(fields) == 1 and not fields[0].isdecimal() else answer
    said = said[heading.end() :] if (heading := _HEADING.match(said)) else said
    if not (found := _REASON.search(said)):
        return answer
    head, reasons = _unwrapped(said[: found.start()].strip("# ")), said[found.end() :].strip()
    line = words(reasons.partition("\n")[0][:200].lower())
    worded = not _GRAMMAR.isdisjoint(line) and (len(line) > 7 or reasons.endswith(")"))
    prose = len(line) > 2 and (worded or reasons.endswith((".", "!", "\u3002")))
    name = re.escape((words(head) or [""])[-1])
    denial = (
        rf"^\W*(?:(?:it|this|that)(?: is|'s) |i )?(?:\w+ )?"
        rf"(?:unlikely|doubt|{_DOUBT}(?: \w+){{0,2}}\s*(?:[,.;)]|$))"
        rf"|\b{_DOUBT} (?:(?:to|be|an?|really|about|it|this|is|that|likely) )*\W?{name}\b"
    )
    return head if head and prose and not re.search(denial, reasons, re.I) else answer


def without_reasons(cells: Counter[str]) -> Counter[str]:
    """A long label that several rows have is a class's name. A list of labels stays whole too."""
    bare, form = Counter[str](), LabelForm(True, SEPARATORS)
    for cell, rows in cells.items():
        answer = rows < 3 or "\n" in cell or "{" in cell
        listed = answer and any(part in cells for part in form.split(cell)[1:])
        bare[opening(cell) if answer and not listed else cell] += rows
    return bare


def noisy_labels(
    found: Counter[str],
    stated: Classes | None,
    trusted: Mapping[str, Iterable[str]],
    abstain: Sequence[str],
    votes: bool,
    several: bool = False,
) -> NoisyLabels:
    """`found` counts the noisy table's spellings, and `trusted` has the other tables' labels."""
    clean = Classes.found_in(trusted.get("labeled", ()))
    reviewed = set(map(label_key, clean.names))
    confirmed = {label_key(label) for labels in trusted.values() for label in set(labels)}
    if stated is not None:
        confirmed = set(map(label_key, stated.names))
    named, counts = set(map(label_key, abstain)), Counter[str]()
    for spelling, count in found.items():
        counts[label_key(spelling)] += count
    left = Counter({key: count for key, count in counts.items() if key not in named})
    candidates = confirmed - named
    if stated is None:
        punctuated = {label_key(label) for label in found if label.rstrip().endswith((".", "!"))}
        candidates = _candidates(left, candidates, punctuated)
    unconfirmed = left.keys() - confirmed
    marks = named | _marks(unconfirmed, candidates, bool(named), votes, bool(clean or stated))

    new = candidates & counts.keys() - marks - reviewed
    classes, unreviewed = stated, list[str]()
    # Where each table has a class that the other lacks, they name their classes differently.
    lacking = reviewed - NO_CLASS - counts.keys() - {label_key(_unwrapped(k)) for k in counts}
    differ = bool(new) and len(lacking) > several * len(reviewed) / 2  # such labels are often rare
    if classes is None and differ:
        classes = clean
    elif classes is None:
        more = Classes.found_in({k: n for k, n in found.items() if label_key(k) in new})
        known_from = "the labeled rows" if clean else "the noisy rows"
        classes = Classes.found_in([*clean.names, *more.names], known_from)
        unreviewed = more.names if clean else []

    rule = NoisyLabels(classes, frozenset(marks), bool(named))
    invalid = {
        spelling: count
        for spelling, count in found.most_common()
        if label_key(spelling) not in marks and not rule._read(spelling)[0]
    }
    total_votes = sum(count for key, count in counts.items() if key not in marks)
    lenient = (stated is not None or not differ) and 2 * sum(invalid.values()) <= total_votes
    return NoisyLabels(classes, rule.marks, rule.named, list(invalid)[:4], unreviewed, lenient)


def _candidates(counts: Counter[str], confirmed: set[str], punctuated: set[str]) -> set[str]:
    """Keys that may be classes: not a refusal, a class in markup, a sentence or very rare.

    Keys in `confirmed` are always kept. Those in `punctuated` ended in "." or "!".
    """
    if not counts:
        return confirmed
    sizes = np.sort(list(counts.values()))
    typical = sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)]  # of the median vote's class
    common = confirmed | {key for key, count in counts.items() if count > max(2, typical / 10)}
    lengths = {key: len(words(key)) for key in common | counts.keys()}

    def is_about_another(key: str) -> bool:
        """As "It is unlikely to be spam." is, however often it comes."""
        if lengths[key] < 3 or not (key in punctuated or key.startswith(("it ", "this "))):
            return False
        spaced = f" {' '.join(words(key))} "
        return any(f" {other} " in spaced for other in common if lengths[other] < lengths[key] - 1)

    sentences = set(filter(is_about_another, common - confirmed))
    longest = max((lengths[key] for key in common - sentences), default=np.inf)

    def is_invalid(key: str, count: int) -> bool:
        bare = label_key(_unwrapped(key))
        return bool(
            (bare != key and (bare in counts or bare in confirmed))
            or _REFUSAL.search(key)
            or key in sentences
            or (lengths[key] > longest + 2 and (count < 3 or key in punctuated))
            or (count < 10 and count * (10 if count == 1 else 100) <= typical)
        )

    kept = confirmed | {key for key, count in counts.items() if not is_invalid(key, count)}
    return kept if len(kept) > 1 else confirmed | counts.keys()


def _marks(
    keys: Collection[str], candidates: set[str], named: bool, votes: bool, known: bool
) -> set[str]:
    """Which `keys` mean "no vote". With `known`, the user gave classes, none among `keys`."""
    others = candidates - _NO_VOTE - _MISSING - NO_CLASS
    numeric = bool(others) and all(map(_NUMBER.fullmatch, others))
    marks = _NO_VOTE | (_MISSING if numeric or known else set())
    if numeric:
        marks |= {"none", "n/a"}
    names = [key for key in others if any(map(str.isalpha, key))]
    rest = candidates - marks - {"-1"}
    if len(rest) > 1 and not (named and numeric) and (votes or known or not numeric):
        marks.add("-1")
    worded = len(names) > 1 and len(names) == len(others - {"0", "-1"})
    signed = {"-1", "1"} <= candidates - set(keys)  # the user's classes are -1 and 1
    if votes and (worded or signed):
        marks.add("0")
    return marks & set(keys)


def _unwrapped(answer: str) -> str:
    """Without the markup, the quotation marks and the "Category:" that a language model adds."""
    while len(answer) < 200 and (wrapped := _WRAPPINGS.fullmatch(answer)):
        answer = (wrapped["a"] or wrapped["b"] or wrapped["c"]).strip()
    return answer


def _shown(labels: Sequence[str]) -> str:
    return listing(list(map(quoted, labels[:3]))) + (" and more" if len(labels) > 3 else "")
