"""The flags that commands share."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from typer import Argument, Option

from raysst.core.errors import InputError

Command = Callable[..., None]


class _Location(str):
    """In a list, a plain string may be a text, and so a mistyped path would be learned."""

    def __fspath__(self) -> str:
        return str(self)


def _table(description: str) -> Any:
    return Option(help=description, metavar="FILE")


Labeled = Annotated[list[str] | None, _table("Texts with labels that you trust; may repeat.")]
Unlabeled = Annotated[
    list[str] | None, _table("Texts; may repeat. Default: the --labeled rows with no label.")
]
Noisy = Annotated[str | None, _table("Texts labeled by rules, a crowd or a language model.")]
Dev = Annotated[str | None, _table("Labeled rows that decide which model is kept.")]
Test = Annotated[str | None, _table("Labeled rows that are only reported on.")]
KeptOut = Annotated[str | None, _table("Kept out of the pool; never scored.")]
Config = Annotated[str | None, _table("Settings in YAML, such as a run's config.yaml.")]
Out = Annotated[str, Option(help="The folder to write: a path or a URI.", metavar="DIR")]
OutFile = Annotated[str, _table("A new .csv, .tsv, .jsonl, .parquet or .xlsx file.")]
Run = Annotated[str, Argument(help="A run folder, or a model folder from one.")]
Use = Annotated[
    str | None, Option(help="A model in the run's scores. Default: the kept one.", metavar="NAME")
]
Rename = Annotated[
    list[str] | None, Option(help="Rename or merge a class; may repeat.", metavar="OLD=NEW")
]
Fast = Annotated[bool, Option("--fast", help="With early exits, and in fewer bits.")]
Cluster = Annotated[str | None, Option(help="A Ray cluster. Default: $RAY_ADDRESS.")]

Model = Annotated[str | None, Option(help="A Hugging Face encoder.", metavar="NAME|DIR")]
Teacher = Annotated[
    list[str] | None,
    Option(help="A frozen encoder that joins the committee; may repeat.", metavar="NAME|DIR|none"),
]
Frozen = Annotated[
    bool | None, Option("--frozen/--fine-tune", help="Train only heads: much faster.")
]
Preset = Annotated[str | None, Option(help="The recipe.", metavar="default|best|paper")]
Seed = Annotated[int | None, Option(help="Decides every random draw.")]
Classifiers = Annotated[int | None, Option(help="Members on the model's own encoder.")]
Lambda = Annotated[float | None, Option("--lambda", help="The weight on what the pool taught.")]
Temperature = Annotated[float | None, Option(help="The temperature of distillation.")]
Shares = Annotated[
    str | None, Option(help="The pool's class shares.", metavar="auto|labeled|LABEL=0.9,...")
]
Gpus = Annotated[int | None, Option(help="GPUs to use. Default: all that help.")]
Set = Annotated[
    list[str] | None, Option("--set", help="Any other setting; may repeat.", metavar="KEY=VALUE")
]
Resume = Annotated[bool, Option("--resume", help="Go on from where --out was interrupted.")]
Address = Annotated[
    str | None, Option(help="A Ray cluster, such as auto. Default: $RAY_ADDRESS or a private one.")
]

TextColumn = Annotated[str | None, Option(help="Default: text.")]
TextColumns = Annotated[
    list[str] | None, Option(help="Default: text. Repeat it to make one text of several columns.")
]
MultiLabel = Annotated[
    bool | None,
    Option(
        "--multi-label/--single-label",
        help="Whether a cell may hold several labels. Default: as the cells show.",
    ),
]
PairColumn = Annotated[str | None, Option(help="A pair's second text. Default: text_pair.")]
LabelColumn = Annotated[str | None, Option(help="Default: label.")]
LabelColumns = Annotated[
    list[str] | None, Option(help="Default: label. Repeat it for a yes-or-no column a label.")
]
LabelSeparator = Annotated[
    str | None, Option(help="What joins a cell's labels. It implies --multi-label.", metavar="S")
]
EmptyList = Annotated[
    str | None, Option(help="Whether [] is a row of no class.", metavar="none|unlabeled")
]
IdColumn = Annotated[str | None, Option(help="Default: id.")]
SourceColumn = Annotated[
    str | None, Option(help="Who gave each noisy label. Default: source, if ids repeat.")
]
VoteColumns = Annotated[
    str | None, Option(help="Noisy labels, a column for each source.", metavar="A,B,C")
]
Classes = Annotated[
    str | None,
    Option(
        help="The classes, or a table of them. Default: those in the tables.", metavar="A,B|FILE"
    ),
]
Ordered = Annotated[
    bool | None, Option("--ordered", help="The classes are a scale: --classes, or the numbers.")
]
Track = Annotated[bool | None, Option("--track", help="Log to $MLFLOW_TRACKING_URI.")]
Abstain = Annotated[
    list[str] | None, Option(help='A noisy label that means "no vote"; may repeat.', metavar="MARK")
]
Encoding = Annotated[str | None, Option(help="Of text files. Default: utf-8.")]
Host = Annotated[str, Option(help="Any but loopback needs $RAYSST_TOKEN.")]
Port = Annotated[int, Option(help="0 takes a free one.", min=0, max=65535)]
NoToken = Annotated[bool, Option("--no-token", help="Answer anyone who can reach --host.")]

RECIPE = {
    "model": Model,
    "teacher": Teacher,
    "frozen": Frozen,
    "preset": Preset,
    "shares": Shares,
    "seed": Seed,
}
CONFIG = {"config": Config, "set_": Set, "resume": Resume}
LABELED_COLUMNS = {
    "text_column": TextColumns,
    "pair_column": PairColumn,
    "label_column": LabelColumns,
    "label_separator": LabelSeparator,
    "empty_list": EmptyList,
}
COLUMNS = LABELED_COLUMNS | {"id_column": IdColumn}
NOISY_COLUMNS = COLUMNS | {
    "source_column": SourceColumn,
    "vote_columns": VoteColumns,
    "classes": Classes,
    "multi_label": MultiLabel,
    "abstain": Abstain,
    "encoding": Encoding,
}
CLUSTER = {"address": Address, "gpus": Gpus}
TRAINING = {"ordered": Ordered, "track": Track} | CLUSTER


def adding(**flags: Any) -> Callable[[Command], Command]:
    """Append optional flags to a command, which receives them in `**shared`.

    typer reads a command's flags from its signature, and has no groups of flags.
    """

    def decorate(command: Any) -> Any:
        *declared, _ = signature(command).parameters.values()
        added = [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=False if flag is Resume else None,
                annotation=flag,
            )
            for name, flag in flags.items()
        ]
        command.__signature__ = Signature([*declared, *added])
        return command

    return decorate


def assignments(flag: str, texts: Sequence[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f'{flag} takes KEY=VALUE, not "{text}".')
        if values.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {key} twice. Keep one.")
    return values


def given(arguments: Mapping[str, Any], *besides: str) -> dict[str, Any]:
    """From a command's `locals()`: the flags that the user gave, and what --set adds."""
    flags = {**arguments, **arguments.get("shared", {})}
    skipped = ("shared", "set_", "out", "resume", "address", *besides)
    named = {key: value for key, value in flags.items() if value is not None and key not in skipped}
    for role in named.keys() & {"labeled", "unlabeled"}:
        named[role] = list(map(_Location, named[role])) if named[role][1:] else named[role][0]
    return assignments("--set", flags.get("set_")) | named
