"""Hugging Face's text-classification API: what a request may hold, and what it gets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.exceptions import HTTPException

from raysst.core.errors import InputError
from raysst.data.columns import header_key, listing
from raysst.predict.chunks import as_one_text
from raysst.predict.gate import require_novelty
from raysst.predict.predictor import Predictor

MOST_BYTES = 1_000_000
MOST_ROWS, MOST_EXPLAINED = 256, 16


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    top_k: int | None = Field(
        default=None, ge=1, description="How many classes to list. Default: all."
    )
    return_all_scores: bool | None = Field(default=None, description="False means top_k 1.")
    function_to_apply: Literal["default", "softmax", "sigmoid", "none"] | None = Field(
        default=None, description="To the logits. The default gives the model's probabilities."
    )
    truncation: bool | Literal["longest_first"] | None = Field(
        default=None, description="No effect: a long text is always cut, as in training."
    )
    max_length: int | None = Field(default=None, description="At least the model's own.")
    padding: bool | str | None = Field(default=None, description="No effect.")
    batch_size: int | None = Field(default=None, description="No effect.")
    precision: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description='Answer only rows that are right this often. Others get "".',
    )
    recall: str | dict[str, float] | None = Field(
        default=None,
        description="Add `flagged`, for enough rows to hold that share of a class.",
        examples=["spam=0.95"],
    )
    unfamiliar: bool = Field(
        default=False, description="Add how unlike the training texts each row is."
    )
    explain: bool = Field(default=False, description="Add `because`: the words that decided.")

    @property
    def listed(self) -> int | None:
        """How many classes. As in transformers, a `top_k` comes first, even a null."""
        only_first = self.return_all_scores is False and "top_k" not in self.model_fields_set
        return 1 if only_first else self.top_k


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    inputs: Any = Field(
        description="A row, or a list of rows. A row is a text, or an object of the model's "
        "columns, such as text and text_pair.",
        examples=["A text to classify."],
    )
    parameters: Parameters | None = None
    # Hugging Face's clients may send these two.
    options: dict[str, Any] | None = Field(default=None, description="No effect.")
    model: str | None = Field(default=None, description="No effect.")


class Score(BaseModel):
    """One class of one row. The likeliest comes first, and has the optional fields."""

    label: str
    score: float
    predicted: list[str] | None = Field(
        default=None, description="If a row may have several labels."
    )
    unfamiliar: float | None = None
    because: str | None = None
    flagged: bool | None = None
    expected: float | None = Field(default=None, description="The level, if classes are ordered.")


@dataclass(frozen=True)
class Question:
    rows: list[tuple[str, ...]]  # a text each, or a pair
    parameters: Parameters


def columns_of(predictor: Predictor) -> list[str]:
    return [*(predictor.columns or ["text"]), *[predictor.pair_column] * predictor.pairs]


def refuse_misplaced(names: Iterable[object], where: str) -> None:
    """If it were ignored, a misplaced `precision` would let every unsure answer through."""
    for name in names:
        if name == "parameters" or name in Parameters.model_fields:
            raise InputError(
                f'{where} has "{name}", which has no effect there. '
                'Send a body such as {"inputs": "a text", "parameters": {"precision": 0.9}}.'
            )


def question_in(content: bytes, predictor: Predictor) -> Question:
    try:
        body = Body.model_validate_json(content)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
            refuse_misplaced(first["loc"], "The body's top level")
        where = ".".join(map(str, first["loc"])) or "The body"
        raise InputError(f"{where[:200]}: {first['msg']}.") from None
    asked, inputs = body.parameters or Parameters(), body.inputs
    refuse_misplaced(body.options or (), "options")
    tokens = predictor.classifiers[0].featurizer.tokenizer.max_tokens
    if asked.max_length is not None and asked.max_length < tokens:
        raise InputError(f"parameters.max_length: this model reads {tokens} tokens. Leave it out.")
    if asked.unfamiliar:
        require_novelty(predictor)
    rows = inputs if isinstance(inputs, list) else [inputs]
    if not rows:
        raise InputError("inputs is an empty list. Give it a row.")
    if len(rows) > (most := MOST_EXPLAINED if asked.explain else MOST_ROWS):
        with_words = " with explain" * asked.explain
        raise HTTPException(413, f"A request{with_words} may have {most} rows, not {len(rows):,}.")
    places = [f"inputs[{at}]" if rows is inputs else "inputs" for at in range(len(rows))]
    return Question([texts_in(*each, predictor) for each in zip(rows, places, strict=True)], asked)


def texts_in(row: Any, where: str, predictor: Predictor) -> tuple[str, ...]:
    """Its text, or its pair, as `predict` reads the same row from a list or a table."""
    trained, pairs, names = predictor.columns or ("text",), predictor.pairs, columns_of(predictor)
    keys, joins = list(map(header_key, names)), len(trained) > 1
    if isinstance(row, dict):
        named = {header_key(name): cell for name, cell in row.items()}
        refuse_misplaced((key for key in named if key not in keys), where)
        if named.get("text_pair") and not pairs:
            raise InputError(f"{where} has a text_pair, but the model reads single texts.")
        if "text" in named and named.keys().isdisjoint(map(header_key, trained)):
            # As in a run's own tables, where `text` holds the columns already joined.
            names, joins = ["text", *names[len(trained) :]], False
        if pairs and "text_pair" in named and keys[-1] not in named:
            names = [*names[:-1], "text_pair"]
        if missing := [f'"{name}"' for name in names if header_key(name) not in named]:
            raise InputError(f"{where} lacks {listing(missing)}.")
        cells = ["" if (cell := named[header_key(name)]) is None else cell for name in names]
    else:
        cells = [row] if isinstance(row, str) else row
        if not isinstance(cells, list) or len(cells) not in (1 + pairs, len(names)):
            kind = "a pair of texts" if pairs else "a text"
            raise InputError(f"{where} must be {kind}, or an object with {listing(names)}.")
    if not all(isinstance(cell, str) for cell in cells):
        raise InputError(f"{where} holds a value that is not a text.")
    columns, pair = (cells[:-1], cells[-1:]) if pairs else (cells, [])
    texts = (as_one_text(columns) if joins else columns[0], *pair)
    if not all(text.strip() for text in texts):
        raise InputError(f"{where} has an empty text.")
    return texts
