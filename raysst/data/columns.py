"""Which columns hold what, and finding them whatever their case or padding."""

from collections.abc import Sequence
from dataclasses import dataclass

from raysst.errors import InputError

_FLAGS = {"text": "--text-column", "text_pair": "--pair-column", "label": "--label-column"}


@dataclass(frozen=True)
class Reading:
    """How the user's tables are to be read."""

    text_column: str = "text"
    pair_column: str = "text_pair"
    label_column: str = "label"
    id_column: str = "id"
    encoding: str = "utf-8"

    @property
    def names(self) -> dict[str, str]:
        """The user's column for each role."""
        return {
            "text": self.text_column,
            "text_pair": self.pair_column,
            "label": self.label_column,
            "id": self.id_column,
        }


def header_key(name: object) -> str:
    return " ".join(str(name).casefold().split())


def listing(items: Sequence[object], total: int | None = None, most: int = 8) -> str:
    """A few items for a message, and how many more there are."""
    shown = ", ".join(str(item)[:60] for item in items[:most])
    more = (len(items) if total is None else total) - len(items[:most])
    return f"{shown} and {more:,} more" if more else shown


def find_columns(
    header: Sequence[object], reading: Reading, required: Sequence[str], where: str
) -> dict[str, int]:
    """The position of each role's column. A role that is not `required` may be absent."""
    keys = [header_key(name) for name in header]
    found = {}
    for role, name in reading.names.items():
        matches = [index for index, key in enumerate(keys) if key == header_key(name)]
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
            raise InputError(
                f'{where} has no column "{reading.names[role]}" (found: {listing(header)}). '
                f"Name it with {_FLAGS.get(role, '--id-column')} {example}."
            )
    return found
