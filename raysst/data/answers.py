"""Which of a noisy table's labels are classes, which mean "no vote", and which are invalid.

A label's key is its normalized spelling, from `label_key`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysst.data.columns import listing
from raysst.data.labels import NO_CLASS, Classes, label_key
from raysst.data.records import LISTED

_NO_VOTE = {"abstain", "abstained", "no vote", "skip", "skipped", "?", "nan", "<na>"}
_NO_VOTE |= {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # Excel errors
_MISSING = {"na", "null", "nil", "-", "unsure", "not sure"}  # each may also be a class
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_FIELD = "(?:answer|category|class|classification|intent|label|output|prediction|sentiment|topic)"
_WRAPPINGS = re.compile(
    r"(?:\*+|_+|`+|[\"'\u201c\u2018\[(<]+)(?P<a>.+?)(?:\*+|_+|`+|[\"'\u201d\u2019\])>]+)[.!]?"
    rf"|\W*(?:the |final )?{_FIELD}(?: is:?|\W*?[:=])[\s*]*(?P<b>.+?)\s*}}?"
    r"|(?P<c>.+?)!"
)
_REFUSAL = re.compile(
    r"\b(?:cannot|can['\u2019]t|unable to|not able to|(?:im|not )possible to) (?:be )?"
    r"(?:answer|assist|categori|classif|decide|determine|help with|provide)"
    r"|^(?:i['\u2019]m |i am )?sorry,|^as an ai\b|^i(?: don['\u2019]t| do not) know$"
)
_NEGATION = re.compile(r"\b(?:no|non|not|neither|nor|cannot)\b|n['\u2019]t\b")


@dataclass(frozen=True)
class NoisyLabels:
    """How one noisy table's labels are read."""

    classes: Classes
    marks: frozenset[str]  # the keys that mean "no vote"
    named: bool  # whether the user named the marks
    invalid: Sequence[str] = ()  # the commonest labels that name no class
    unreviewed: Sequence[str] = ()  # the classes that only this table has
    lenient: bool = True  # whether an invalid label is dropped, rather than refused

    def __call__(self, spelling: str) -> tuple[str, str]:
        """The label to use for this spelling ("" for no vote), and any warning to count."""
        key, code = label_key(spelling), self.classes.code_of(spelling)
        if LISTED in spelling:
            return (
                ("", "with several labels, which do not count") if self.lenient else (spelling, "")
            )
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
        """The class that an answer such as "**Sport**" or "It is about sport." gives, if any."""
        key = label_key(answer)
        if (code := self.classes.code_of(_unwrapped(key))) >= 0:
            return self.classes.names[code]
        codes = set(map(self.classes.code_of, self._names.findall(key)))
        doubted = _REFUSAL.search(key) or _NEGATION.search(self._names.sub("", key))
        if doubted or len(codes) != 1 or min(codes) < 0:
            return ""
        return self.classes.names[min(codes)]

    @cached_property
    def _names(self) -> re.Pattern[str]:
        """Matches a class name inside a sentence.

        Longer names come first, so "not spam" wins over "spam". Very short names are left out,
        because "a" or "1" can occur in any sentence.
        """
        keys = sorted(map(label_key, self.classes.names), key=len, reverse=True)
        names = "|".join(re.escape(key) for key in keys if len(key) > 2) or "(?!)"
        return re.compile(rf"(?<!\w)(?:{names})(?!\w)")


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
        if LISTED not in spelling:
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
    lacking = reviewed - NO_CLASS - counts.keys() - set(map(_unwrapped, counts))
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
        if label_key(spelling) not in marks and not rule(spelling)[0]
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
    typical = sizes[
        np.searchsorted(sizes.cumsum(), sizes.sum() / 2)
    ]  # the median vote's class size
    common = confirmed | {key for key, count in counts.items() if count > max(2, typical / 10)}
    longest = max((len(key.split()) for key in common), default=np.inf)

    def is_invalid(key: str, count: int) -> bool:
        bare = _unwrapped(key)
        return bool(
            (bare != key and (bare in counts or bare in confirmed))
            or _REFUSAL.search(key)
            or (len(key.split()) > longest + 2 and (count < 3 or key in punctuated))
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
    words = [key for key in others if re.search(r"[^\W\d]", key)]
    rest = candidates - marks - {"-1"}
    if len(rest) > 1 and not (named and numeric) and (votes or known or not numeric):
        marks.add("-1")
    worded = len(words) > 1 and len(words) == len(others - {"0", "-1"})
    signed = {"-1", "1"} <= candidates - set(keys)  # the user's classes are -1 and 1
    if votes and (worded or signed):
        marks.add("0")
    return marks & set(keys)


def _unwrapped(key: str) -> str:
    """Without the markup, the quotation marks and the "Category:" that a language model adds."""
    while len(key) < 200 and (wrapped := _WRAPPINGS.fullmatch(key)):
        key = label_key(wrapped["a"] or wrapped["b"] or wrapped["c"])
    return key


def _shown(labels: Sequence[str]) -> str:
    quoted = [f'"{" ".join(label.split())[:40]}"' for label in labels]
    return listing(quoted[:3]) + (" and more" if len(labels) > 3 else "")
