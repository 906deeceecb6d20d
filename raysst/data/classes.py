"""A task's classes, from the labels in its tables."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from raysst.core.errors import InputError
from raysst.core.target.ordered import numbers_in
from raysst.data.answers import NoisyLabels, noisy_labels
from raysst.data.cells import LabelForm, label_key
from raysst.data.columns import ReadOptions, listing, quoted
from raysst.data.label_sets import LabelSets, is_none
from raysst.data.labels import Classes

MAX_CLASSES = 2_000
_TOO_FEW_TO_TELL = 5  # rows


def classes_in(
    trusted: Mapping[str, Counter[str]],
    noisy: Counter[str],
    form: LabelForm,
    options: ReadOptions,
    votes: bool,
    where: str,
) -> tuple[Classes, NoisyLabels]:
    """And the rule by which noisy cells are read. The counters have each cell's rows."""
    stated = Classes(options.classes, "the classes given") if options.classes else None
    if stated and (both := [quoted(mark) for mark in options.abstain if stated.code_of(mark) >= 0]):
        raise InputError(f"--classes and --abstain both name {listing(both)}. Keep it in one.")

    def labels(cells: Counter[str]) -> Counter[str]:
        counts = form.counted(cells)
        if form.several:
            return Counter({label: rows for label, rows in counts.items() if not is_none(label)})
        return form.counted({c: rows for c, rows in cells.items() if len(form.labels(c)) == 1})

    clean = {role: labels(cells) for role, cells in trusted.items()}
    clean["labeled"] = clean["labeled"] if form.several else form.counted(trusted["labeled"])
    rule = noisy_labels(labels(noisy), stated, clean, options.abstain, votes, form.several)
    learned = trusted["labeled"] + noisy
    names = rule.classes.names
    if (numbers := numbers_in(names)) and not (stated or options.sorted_as_text):
        names = sorted(names, key=float)
    classes = Classes(names, rule.classes.known_from, form)
    classes.ordered = options.ordered
    if options.ordered and form.several:
        raise InputError("--ordered is for one class a row. Leave it out, or add --single-label.")
    if options.ordered and names and not (stated or numbers):
        raise InputError(
            f"--ordered needs the order of the classes: {listing(names)}. Name them from the "
            "lowest to the highest, with --classes."
        )
    if form.several:
        classes = sets = LabelSets(classes.names, classes.known_from, form)
        seen = form.counted(learned + trusted.get("dev", Counter()))
        sets.none = next((k for k, _ in seen.most_common() if sets.marks_no_class(k)), "")
    _check(classes, learned, options, where)
    return classes, replace(rule, classes=classes)


def _check(classes: Classes, cells: Counter[str], options: ReadOptions, where: str) -> None:
    """The last two faults are the signs of a misread column."""
    column = f'If "{options.label_column}" is not the label, name that with --label-column.'
    if len(classes) == 0:
        raise InputError(f"{where} has no labels. Give a table that has some.")
    if len(classes) == 1:
        raise InputError(
            f'{where} has only one class, "{classes.names[0]}". Add rows of another class.'
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{where} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. {column}"
        )
    if (total := cells.total()) <= _TOO_FEW_TO_TELL:
        return
    keys, sizes = {c: set(map(label_key, classes.form.labels(c))) for c in cells}, Counter[str]()
    for cell, rows in cells.items():
        sizes.update(dict.fromkeys(keys[cell], rows))
    everywhere = [name for name in classes.names if sizes[label_key(name)] == total]
    if everywhere and classes.form.several:
        raise InputError(
            f"Every row of {where} has the label {quoted(everywhere[0])}, so it tells no texts "
            "apart. Remove it, or add rows without it. If each cell is one class, add "
            "--single-label."
        )
    own = [c for c in cells if all(sizes[k] == 1 and classes.code_of(k) >= 0 for k in keys[c])]
    if 2 * len(own) > total and not options.classes:
        raise InputError(
            f"Most rows of {where} have a class of their own, such as {quoted(own[0])}. {column} "
            "If a cell joins several labels, add --label-separator. Otherwise, name the classes "
            "with --classes."
        )
