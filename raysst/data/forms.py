"""Decide a label column's form once, from all its cells. Where two readings fit, ask."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise, product

from raysst.core.errors import InputError
from raysst.data.cells import BARE_LIST, SEPARATORS, LabelForm, bits_in, label_key, parsed
from raysst.data.columns import ReadOptions, listing, quoted

WORDY = ("/", "+", "&", " and ", " ")  # these stand in many names, so they part only if asked
_HEDGED = 0.05  # the share of noisy cells in which a labeler may name two classes for one
_FEW = 3  # rows, in which labels may stand together by chance
_DECIMAL = re.compile(r"[+-]?\d+,\d+")
_SCORE = re.compile(r"0\.\d+|[01](\.0)?")
_BROKEN = re.compile(r"""\[\s*[\[{'"]|\{\s*['"]""")


def form_of(
    trusted: Counter[str],
    noisy: Counter[str],
    options: ReadOptions,
    where: str,
    known: Iterable[str] = (),
) -> tuple[LabelForm, str]:
    """And why, if there was a doubt. The counters have each cell's rows."""
    form = LabelForm(names=frozenset(map(label_key, (*options.classes, *known))))
    form, asked = _with_notation(form, trusted + noisy, options, where), options.multi_label
    unread = Counter(
        {c: n for c, n in (trusted + noisy).items() if _is_unreadable(c.strip(), form)}
    )
    if unread & trusted or 2 * unread.total() > noisy.total():  # a few noisy ones are only strays
        raise InputError(
            f"{where} has a label that raysst cannot read: {quoted(next(iter(unread)))}. A list "
            "holds names, or 0 and 1. An object has a 0 or a 1 for each name. Round any scores."
        )
    if asked is False:
        return form, ""
    if options.label_separator:
        form = replace(form, separators=(options.label_separator,))
        return replace(form, several=True), "A row may have several labels, as was asked."
    form, why = _decided(form, trusted or noisy, asked, where, 0 if trusted else _HEDGED)
    if trusted and noisy:
        both, _ = _decided(form, trusted + noisy, form.several or None, where, _HEDGED)
        if both.several and not form.several:
            cell = next(cell for cell in noisy if len(both.labels(cell)) > 1)
            raise _two_readings("The noisy table", cell, both.labels(cell), "--multi-label")
        form = both
    return form, why


def _with_notation(
    form: LabelForm, cells: Counter[str], options: ReadOptions, where: str
) -> LabelForm:
    """Whether lists are 0/1 vectors, and whether they may lack quotes."""
    rows = Counter({c.strip(): n for c, n in cells.items() if label_key(c) not in form.names})
    bracketed = [c for c in rows if BARE_LIST.fullmatch(c) or isinstance(parsed(c), list)]
    form = replace(form, brackets=2 * sum(rows[cell] for cell in bracketed) > cells.total())
    lists = [cell for cell in bracketed if parsed(cell) != []] or list(rows)
    vectors = {cell: bits for cell in lists if (bits := bits_in(cell))}
    lengths = set(map(len, vectors.values()))
    # [0, 1] may be two classes' numbers, and 1,0 a decimal. Neither has a 0 or a 1 twice.
    if max(lengths, default=0) < 3 and not (vectors and len(vectors) == len(lists)):
        return form
    if odd := [cell for cell, bits in vectors.items() if len(bits) != len(options.classes)]:
        raise InputError(
            f"{where} has 0/1 vectors for labels, such as {quoted(odd[0])}, which has "
            f"{len(vectors[odd[0]])} places. Name each place, in order, with --classes"
            + (f", which now names {len(options.classes)}." if options.classes else ".")
        )
    return replace(form, places=options.classes)


def _is_unreadable(cell: str, form: LabelForm) -> bool:
    """A broken or nested list, or one of scores."""
    if (listed := form.listed(cell)) is None:
        return bool(_BROKEN.match(cell)) and label_key(cell) not in form.names
    return all(map(_SCORE.fullmatch, listed)) and bool(re.search(r"0\.0*[1-9]", " ".join(listed)))


@dataclass(frozen=True)
class _Evidence:
    """What a column's labels say of one mark. Each list has the commonest first."""

    joined: list[str]  # the labels that it would part
    hinted: list[str]  # those with a part that stands alone, or whose parts all recombine
    proven: list[str]  # those whose parts all stand alone
    rows: int  # of the hinted
    sure: bool

    @classmethod
    def of(cls, trial: LabelForm, units: Counter[str], known: set[str]) -> "_Evidence":
        def rows(chosen: Iterable[str]) -> int:
            return sum(units[unit] for unit in chosen)

        parts = {unit: tuple(map(label_key, trial.split(unit))) for unit in units}
        alone = {keys[0] for keys in parts.values() if len(keys) == 1} | known
        company = Counter(key for keys in set(parts.values()) for key in keys)
        joined = [unit for unit, _ in units.most_common() if len(parts[unit]) > 1]
        proven = [unit for unit in joined if alone.issuperset(parts[unit])]
        if trial.separators[0] in WORDY:
            proven = proven if 2 * rows(proven) > rows(joined) else []
            return cls(joined, proven, proven, rows(proven), False)
        hinted = [
            unit
            for unit in joined
            if alone.intersection(parts[unit]) or min(company[key] for key in parts[unit]) > 1
        ]
        against = rows(unit for unit in set(joined) - set(hinted) if units[unit] >= _FEW)
        sure = bool(proven) and rows(hinted) > against and not all(map(_DECIMAL.fullmatch, joined))
        return cls(joined, hinted, proven, rows(hinted), sure)


def _decided(
    form: LabelForm, cells: Counter[str], asked: bool | None, where: str, share: float
) -> tuple[LabelForm, str]:
    """Adds the separators that this `share` of the rows show."""
    lists = {c: labels for c in cells if (labels := form.listed(c.strip())) is not None}
    plain = Counter({cell: rows for cell, rows in cells.items() if cell not in lists})
    listed = {label_key(label) for labels in lists.values() for label in labels}
    fewest, why, whole = max(1, share * cells.total()), "", ""
    if len(listed) > 1 and sum(cells[c] for c in lists if len(lists[c]) != 1) >= fewest:
        why = "some cells are lists"
    marks = [mark for mark in (*SEPARATORS, *WORDY) if any(mark in cell for cell in plain)]
    # The sure marks go first: what they leave of a cell may put the others beyond doubt.
    for doubtful, mark in product((False, True), marks):
        settled = bool(form.separators or why)
        if mark in form.separators or (mark in WORDY and (settled or not doubtful)):
            continue
        units, trial = form.counted(plain), LabelForm(True, (mark,), form.names)
        seen = _Evidence.of(trial, units, listed | form.names)
        takes = seen.sure and bool(asked or settled or seen.rows >= fewest)
        if doubtful and asked:
            takes |= not settled and bool(seen.hinted if mark in ("#", *WORDY) else seen.joined)
        elif doubtful and not takes and seen.rows >= fewest:
            flag = f'--label-separator "{mark}"'.replace("\n", r"\n")
            raise _two_readings(where, seen.hinted[0], trial.split(seen.hinted[0]), flag, settled)
        if takes:
            names = _inseparable(units, seen.proven) if mark == "," and seen.sure else set()
            form = replace(form, separators=(*form.separators, mark), names=form.names | names)
            example = quoted((seen.proven or seen.joined)[0])
            why = why or f"cells such as {example} are parted, as their parts also stand alone"
        elif seen.joined and mark not in WORDY:
            whole = whole or seen.joined[0]
    if asked or why:
        because = ", as was asked." if asked else f": {why}. --single-label turns that off."
        return replace(form, several=True), f"A row may have several labels{because}"
    return form, whole and (
        f"Each row has one label: the parts of {quoted(whole)} seldom or never stand alone. "
        "To part them, add --multi-label."
    )


def _inseparable(cells: Counter[str], proven: Collection[str]) -> set[str]:
    """Names such as "Food, drink", of whose parts none ever stands without the next."""
    parts, pairs = Counter[str](), Counter[tuple[str, str]]()
    for cell, rows in cells.items():
        parts.update(dict.fromkeys(map(label_key, cell.split(",")), rows))
        spaced = (pair for pair in pairwise(cell.split(",")) if pair[1].startswith(" "))
        pairs.update({(label_key(first), label_key(second)): rows for first, second in spaced})
    fewest, names = _FEW if any(", " in cell for cell in proven) else 1, set[str]()
    for cell in cells:
        name = ""
        for first, second in pairwise(map(label_key, cell.split(","))):
            together = parts[first] == parts[second] == pairs[first, second] >= fewest
            names.add(name := f"{name or first}, {second}" if together else "")
    return names - {""}


def _two_readings(
    where: str, cell: str, parts: list[str], flag: str, settled: bool = False
) -> InputError:
    one = "name the classes with --classes" if settled else "add --single-label"
    several = "join all labels with one mark" if settled else f"add {flag}"
    return InputError(
        f"{where} has labels with two readings. {quoted(cell)} may be one class: then {one}. "
        f"Or it is the labels {listing(list(map(quoted, parts)))}: then {several}."
    )
