"""How a row's columns and length become the pieces that an encoder reads."""

import inspect
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

BETWEEN_COLUMNS = "\n\n"


def as_one_text(cells: Iterable[str]) -> str:
    """A row's columns. An empty line parts them, and so stands nowhere else."""
    return BETWEEN_COLUMNS.join(
        re.sub("\n\n+", "\n", cell) for cell in map(str.strip, cells) if cell
    )


@dataclass(frozen=True)
class Chunking:
    """A row's features are the mean of its chunks'.

    Chunks are counted in characters, so that every tokenizer, and any program, cuts them alike.
    """

    width: int = 0  # characters that nearly always fit the encoder
    most: int = 1
    columns: bool = False  # whether a text is several columns, with `BETWEEN_COLUMNS` between them

    @property
    def cuts(self) -> bool:
        """If not, the tokenizer gets a text as it is."""
        return self.columns or self.most > 1

    def cells(self, text: str) -> list[str]:
        return text.split(BETWEEN_COLUMNS) if self.columns else [text]

    def __call__(self, text: str) -> list[str]:
        return chunks_of(self.cells(text), self.width, self.most)

    @property
    def source(self) -> str:
        """`chunks_of`, for a model card."""
        return f"import math\nimport re\n\n\n{inspect.getsource(chunks_of)}"


def chunks_of(columns: list[str], width: int, most: int) -> list[str]:
    """Long columns share the room that the short ones leave."""
    columns = [re.sub("\n\n+", "\n", cell.strip()) for cell in columns if cell.strip()]
    room = share = width * most - 2 * (len(columns) - 1)
    for done, size in enumerate(sorted(map(len, columns))):
        share = room // (len(columns) - done)
        room -= min(size, share)
    text = "\n\n".join([cell[:share] for cell in columns[:-1]] + columns[-1:])
    if most == 1 or not text:
        return [text]
    text = text[: width * most]
    size = math.ceil(len(text) / math.ceil(len(text) / width))
    return [text[start : start + size] for start in range(0, len(text), size)]
