"""Which columns hold what, and finding them whatever their case or padding."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from raysst.core.errors import InputError

ROLES = ("text", "text_pair", "label", "id")
_FLAGS = {"text_pair": "--pair-column", "vote": "--vote-columns"}


@dataclass(frozen=True)
class ReadOptions:
    """How the user's tables are to be read."""

    text_column: str = "text"
    pair_column: str = "text_pair"
    label_column: str = "label"
    id_column: str = "id"
    encoding: str = "utf-8"
    source_column: str = ""  # default: `source`, which is read only if ids repeat
    vote_columns: str = ""  # with commas between them
    augmented_column: str = ""  # default: `augmented`
    keywords: str = ""  # two concepts, as in "i,my;aspirin,ibuprofen"
    classes: tuple[str, ...] = ()  # default: those found in the tables
    descriptions: tuple[str, ...] = ()  # of those classes, if any has one
    abstain: tuple[str, ...] = ()  # the noisy labels that mean "no vote"
    multi_label: bool | None = None  # default: as the cells show
    more_text: tuple[str, ...] = ()  # the columns that follow `text_column` in a text
    one_of_several: bool = False  # whether a lone `text_column` is for a model of several columns
    more_labels: tuple[str, ...] = ()  # with `label_column`, a yes-or-no column for each label
    label_separator: str = ""  # default: as the cells show
    empty_list: str = ""  # "none" or "unlabeled"; default: as the table's source says
    ordered: bool = False
    sorted_as_text: bool = False  # numbers too, for unfinished work of format 3 or before

    def as_given(self) -> dict[str, Any]:
        """As keywords, or in a config file."""
        values = asdict(self)
        del values["more_text"], values["more_labels"], values["one_of_several"]
        del values["descriptions"], values["sorted_as_text"]
        described = dict(zip(self.classes, self.descriptions, strict=False))
        values |= {"classes": described or list(self.classes), "abstain": list(self.abstain)}
        values |= {"label_column": list(self.label_columns)} if self.more_labels else {}
        return values | ({"text_column": list(self.text_columns)} if self.more_text else {})

    @property
    def text_columns(self) -> tuple[str, ...]:
        return (self.text_column, *self.more_text)

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.label_column, *self.more_labels)

    def with_more_text(self, roles: Sequence[str]) -> list[str]:
        """Where a text is needed, so is each of its columns."""
        return [*roles, *(f"text {k}" for k in range(len(self.more_text)) if "text" in roles)]

    @property
    def names(self) -> dict[str, str]:
        """The user's column for each role."""
        return {
            "text": self.text_column,
            **{f"text {k}": name for k, name in enumerate(self.more_text)},
            "text_pair": self.pair_column,
            "label": self.label_column,
            "id": self.id_column,
            "source": self.source_column or "source",
            "augmented": self.augmented_column or "augmented",
            **{f"vote {name}": name for name in self.voters},
        }

    @property
    def voters(self) -> list[str]:
        return [name.strip() for name in self.vote_columns.split(",") if name.strip()]


def header_key(name: object) -> str:
    return " ".join(str(name).casefold().split())


def listing(items: Sequence[object], total: int | None = None, most: int = 8) -> str:
    """A few items for a message, and how many more there are."""
    shown = ", ".join(str(item)[:60] for item in items[:most])
    more = (len(items) if total is None else total) - len(items[:most])
    return f"{shown} and {more:,} more" if more else shown


def quoted(cell: str) -> str:
    """The start of a cell, for a message."""
    return '"' + " ".join(cell.split())[:56] + '"'


def names_of(files: Sequence[str]) -> str:
    """Two files in full, and how many more there are."""
    return ", ".join(files[:2]) + (f" and {len(files) - 2:,} more" if files[2:] else "")


def find_columns(
    header: Sequence[object], options: ReadOptions, required: Sequence[str], where: str
) -> dict[str, int]:
    """The position of each role's column. A role that is not `required` may be absent."""
    keys = [header_key(name) for name in header]
    found, required = {}, options.with_more_text(required)
    positions = defaultdict(list)
    for index, key in enumerate(keys):
        positions[key].append(index)
    for role, name in options.names.items():
        matches = positions[header_key(name)] if role in ROLES or role in required else []
        if not matches and name.isdecimal():  # given by position, but the table has a header
            matches = positions[role]
        if len(matches) > 1:
            matches = [index for index in matches if header[index] == name]
            if len(matches) != 1:
                raise InputError(f'{where} has more than one column "{name}". Rename the others.')
        if matches:
            found[role] = matches[0]
    for role in required:
        if role not in found:
            others = [name for i, name in enumerate(header) if i not in found.values() and keys[i]]
            example = others[0] if len(others) == 1 and len(str(others[0])) < 30 else "NAME"
            flag = _FLAGS.get(role.split()[0], f"--{role}-column")
            advice = f"Name it with {flag} {example}."
            if role.split()[0] == "text" and options.more_text:
                advice = f"A text is made of {listing(options.text_columns)}. Add it, even empty."
            elif role == "augmented":
                advice = "`raysst augment` writes one. Or --set augmented_column=NAME."
            elif not found:
                advice = (
                    f"Name it with {flag} NAME. If the header is missing, name the columns by "
                    "position, such as --text-column 2 --label-column 1."
                )
            raise InputError(
                f'{where} has no column "{options.names[role]}" (found: {listing(header)}). '
                + advice
            )
    return found
