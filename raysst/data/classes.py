"""A task's classes, and whether a row may have several, from the labels in its tables."""

from collections import Counter
from collections.abc import Callable, Mapping

from raysst.core.errors import InputError
from raysst.data.answers import NoisyLabels, noisy_labels
from raysst.data.columns import ReadOptions, listing
from raysst.data.label_sets import LabelSets, NoisySets, Splitter, is_none, splitter_for
from raysst.data.labels import Classes
from raysst.data.records import Reader
from raysst.data.task import Table

_HEDGED = 0.05  # the share of noisy cells in which a labeler may name two classes for one

Rule = Callable[[str], tuple[str, str]]


def splitter_of(
    tables: Mapping[str, Table], noisy: Counter[str], options: ReadOptions
) -> tuple[Splitter | None, str]:
    """The trusted rows decide whether there are several labels, if there are any such rows."""
    trusted, asked, stated = _cells(tables), options.multi_label, _stated(options)
    if not trusted:
        return splitter_for(noisy, asked, stated, max(1, _HEDGED * noisy.total()))
    splitter, why = splitter_for(trusted, asked, stated)
    if splitter and noisy:  # the noisy table may have separators of its own
        splitter = splitter_for(trusted + noisy, asked, stated)[0] or splitter
    return splitter, why


def classes_in(
    tables: Mapping[str, Table],
    noisy: Counter[str],
    reader: Reader | None,
    splitter: Splitter | None,
    options: ReadOptions,
) -> tuple[Classes, Rule | None]:
    """With a noisy table's `reader`, also the rule by which its cells are read."""
    labels = {role: Counter(table.records["label"]) for role, table in tables.items()}
    if splitter is None:
        return _classes(labels, noisy, reader, options, several=False)
    seen = splitter.counted(_cells(tables) + noisy)

    def parts(cells: Counter[str]) -> Counter[str]:
        return Counter({k: n for k, n in splitter.counted(cells).items() if not is_none(k)})

    labels = {role: parts(cells) for role, cells in labels.items()}
    found, rule = _classes(labels, parts(noisy), reader, options, several=True)
    sets = LabelSets(found.names, found.known_from, separator=splitter.separators[:1] or ",")
    sets.none = next((label for label, _ in seen.most_common() if sets.marks_no_class(label)), "")
    return sets, rule and NoisySets(sets, rule)


def _classes(
    trusted: Mapping[str, Counter[str]],
    noisy: Counter[str],
    reader: Reader | None,
    options: ReadOptions,
    several: bool,
) -> tuple[Classes, NoisyLabels | None]:
    stated = _stated(options)
    if reader is None:
        return stated or Classes.found_in(trusted["labeled"]), None
    rule = noisy_labels(noisy, stated, trusted, options.abstain, reader.takes_votes, several)
    return rule.classes, rule


def _cells(tables: Mapping[str, Table]) -> Counter[str]:
    """Test rows decide nothing."""
    columns = (table.records["label"] for role, table in tables.items() if role != "test")
    return sum(map(Counter, columns), Counter[str]())


def _stated(options: ReadOptions) -> Classes | None:
    if not options.classes:
        return None
    classes = Classes(options.classes, "the classes given")
    if both := [f'"{mark}"' for mark in options.abstain if classes.code_of(mark) >= 0]:
        raise InputError(f"--classes and --abstain both name {listing(both)}. Keep it in one.")
    return classes
