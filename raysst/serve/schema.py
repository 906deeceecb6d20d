"""Hugging Face's text-classification API: what a request may hold, and what it gets."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.exceptions import HTTPException

from raysst.core.errors import InputError
from raysst.data.columns import header_key, listing
from raysst.predict.chunks import as_one_text
from raysst.runs.saved import SavedModel

MOST_BYTES = 1_000_000
MOST_ROWS, MOST_EXPLAINED = 256, 16


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    top_k: int | None = Field(
        default=None, ge=1, description="How many classes to list. Default: all."
    )
    function_to_apply: Literal["softmax", "sigmoid"] | None = Field(
        default=None, description="Only the model's own: sigmoid if a row may have several labels."
    )
    precision: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description='Answer only rows that are right this often. Others get "".',
    )
    unfamiliar: bool = Field(
        default=False, description="Add how unlike the training texts each row is."
    )
    explain: bool = Field(default=False, description="Add `because`: the words that decided.")


class Body(BaseModel):
    inputs: Any = Field(
        description="A row, or a list of rows. A row is a text, or an object of the model's "
        "columns, such as text and text_pair.",
        examples=["A text to classify."],
    )
    parameters: Parameters | None = None


class Score(BaseModel):
    """One class of one row. The likeliest comes first, and has the optional fields."""

    label: str
    score: float
    predicted: list[str] | None = Field(
        default=None, description="If a row may have several labels."
    )
    unfamiliar: float | None = None
    because: str | None = None


@dataclass(frozen=True)
class Question:
    rows: list[tuple[str, ...]]  # a text each, or a pair
    parameters: Parameters


def question_in(content: bytes, saved: SavedModel) -> Question:
    try:
        body = Body.model_validate_json(content)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"])) or "The body"
        raise InputError(f"{where[:200]}: {first['msg']}.") from None
    asked, inputs = body.parameters or Parameters(), body.inputs
    own = "sigmoid" if saved.predictor.target.several else "softmax"
    if asked.function_to_apply not in (None, own):
        raise InputError(f"parameters.function_to_apply: this model's is {own}.")
    if asked.unfamiliar:
        saved.require_novelty()
    rows = inputs if isinstance(inputs, list) else [inputs]
    if not rows:
        raise InputError("inputs is an empty list. Give it a row.")
    if len(rows) > (most := MOST_EXPLAINED if asked.explain else MOST_ROWS):
        with_words = " with explain" * asked.explain
        raise HTTPException(413, f"A request{with_words} may have {most} rows, not {len(rows):,}.")
    places = [f"inputs[{at}]" if rows is inputs else "inputs" for at in range(len(rows))]
    return Question([_row(*each, saved) for each in zip(rows, places, strict=True)], asked)


def _row(row: Any, where: str, saved: SavedModel) -> tuple[str, ...]:
    roles, trained = saved.roles, saved.trained_on
    own = [*trained.text_columns, *[trained.pair_column] * saved.predictor.pairs]
    cells = [row] if isinstance(row, str) else row
    if isinstance(row, dict):
        named = {header_key(name): cell for name, cell in row.items()}
        names = roles if named.keys().isdisjoint(map(header_key, own)) and "text" in named else own
        if missing := [f'"{name}"' for name in names if header_key(name) not in named]:
            raise InputError(f"{where} lacks {listing(missing)}.")
        if named.get("text_pair") and not saved.predictor.pairs:
            raise InputError(f"{where} has a text_pair, but the model reads single texts.")
        cells = ["" if (cell := named[header_key(name)]) is None else cell for name in names]
    elif not isinstance(cells, list) or len(cells) != len(roles):
        kind = "a pair of texts" if saved.predictor.pairs else "a text"
        raise InputError(f"{where} must be {kind}, or an object with {listing(own)}.")
    if not all(isinstance(cell, str) for cell in cells):
        raise InputError(f"{where} holds a value that is not a text.")
    columns, pair = (cells[:-1], cells[-1:]) if saved.predictor.pairs else (cells, [])
    if len(columns) > 1:
        columns = [as_one_text(columns)]
    if not all(text.strip() for text in columns + pair):
        raise InputError(f"{where} has an empty text.")
    return (*columns, *pair)
