"""The commands that look at data, or make it."""

from itertools import zip_longest
from typing import Annotated, Any

from typer import Argument, Option

from raysst.cli import flags
from raysst.cli.terminal import table
from raysst.console import progress, say
from raysst.core.errors import InputError


@flags.adding(**flags.NOISY_COLUMNS, ordered=flags.Ordered)
def check(
    labeled: flags.Labeled = None,
    unlabeled: flags.Unlabeled = None,
    noisy: flags.Noisy = None,
    test: flags.Test = None,
    dev: flags.Dev = None,
    model: flags.Model = None,
    preset: flags.Preset = None,
    config: flags.Config = None,
    set_: flags.Set = None,
    **shared: Any,
) -> None:
    """Show what raysst reads from your tables, and what looks wrong."""
    given = flags.given(locals())
    from dataclasses import replace

    from raysst.core.settings import WHOLE
    from raysst.core.target import OneOf
    from raysst.core.target.ordered import numbers_in
    from raysst.data.loading import read_task, require_pool
    from raysst.train import checks, choices
    from raysst.train.plan import resolve

    plan = resolve(None, given)
    task = read_task(plan.inputs, plan.reading, plan.settings)
    if plan.inputs.pool is not None:
        require_pool(task)
    table([["table", "rows", f"first {'pair' if task.pairs else 'text'}"], *checks.overview(task)])
    say("")
    table(checks.class_counts(task))
    plan, task = choices.for_language(plan, task)
    settings = plan.settings
    tokenizer = checks.tokenizer_of(settings.model, settings.revision, settings.max_tokens)
    if tokenizer is not None:
        plan, task, chunking = choices.for_length(plan, task, tokenizer)
        tokenizer = replace(tokenizer, chunking=chunking)
    task = task.saying(
        "The texts are long, so the labeled rows will choose how much is read." * task.long
    )
    scale = len(numbers_in(task.classes.names)) > 2 and type(task.target) is OneOf
    task = task.saying("The classes are numbers. If they are a scale, add --ordered." * scale)
    say("\n".join(["", *task.decided]))
    warnings = choices.warnings_about(plan, task, tokenizer)
    if tokenizer is None:
        warnings.append(f'Found no tokenizer.json for "{settings.model}" to count cut texts with.')
    elif task.long:
        each = (checks.cut_short(task, tokenizer.reading(chunks)) for chunks in (1, WHOLE))
        warnings += [
            f"If the labeled rows choose this length: {warning}"
            for found in each
            for warning in found
        ]
    say("\n".join(f"Warning: {warning}" for warning in warnings) or "Nothing looks wrong.")


def label_pairs(
    documents: Annotated[str, Argument(help="Text files, or a table with a document a row.")],
    out: flags.OutFile,
    phrases: Annotated[
        str | None, Option(help="YAML: each label's phrases.", metavar="FILE")
    ] = None,
    balance: Annotated[bool, Option(help="Keep equally many pairs of each label.")] = True,
    seed: Annotated[int, Option(help="Decides every random draw.", min=0)] = 0,
    text_column: flags.TextColumn = None,
    encoding: flags.Encoding = None,
    address: flags.Address = None,
) -> None:
    """Label sentence pairs by their linking phrases, for --noisy."""
    from raysst.core.storage import StoragePath
    from raysst.data.options import read_options_from
    from raysst.label.pairs import label_pairs
    from raysst.label.phrases import PHRASES, read_phrases

    options = read_options_from({"text_column": text_column, "encoding": encoding})
    rules = read_phrases(StoragePath.of(phrases)) if phrases else PHRASES
    place = StoragePath.for_output(out)
    counts = label_pairs(documents, place, options, rules, seed, balance, address)
    rows = [[label, found, counts.written[label]] for label, found in counts.found.items()]
    table([["label", "found", "written"], *rows])
    say(f"\nWrote {sum(counts.written.values()):,} pairs to {place}")


@flags.adding(
    **flags.COLUMNS, multi_label=flags.MultiLabel, encoding=flags.Encoding, **flags.CLUSTER
)
def label(
    file: Annotated[str, Argument(help="The texts.")],
    classes: Annotated[
        str,
        Option(
            help="Their names in plain words, or a table of label and description.",
            metavar="A,B|FILE",
        ),
    ],
    model: Annotated[
        str,
        Option(help="A model of the endpoint, or else one from Hugging Face.", metavar="NAME|DIR"),
    ],
    out: flags.OutFile,
    endpoint: Annotated[
        str | None,
        Option(help="An OpenAI-compatible server. Its key is $OPENAI_API_KEY.", metavar="URL/v1"),
    ] = None,
    instruction: Annotated[str | None, Option(help="What to ask about each text.")] = None,
    examples: Annotated[
        str | None, Option(help="Labeled rows. The first of each class is shown.", metavar="FILE")
    ] = None,
    max_tokens: Annotated[
        int | None,
        Option(help="Longer texts are cut. Default: 128, or 1000 for an endpoint.", min=1),
    ] = None,
    limit: Annotated[
        int | None, Option(help="Label a random sample, and say what all rows would take.", min=1)
    ] = None,
    concurrency: Annotated[
        int | None, Option(help="The most requests at a time. Default: 32.", min=1, max=1000)
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Ask only what has no answer yet.")] = False,
    **shared: Any,
) -> None:
    """Have a language model label texts, for --noisy."""
    from raysst.core.storage import StoragePath
    from raysst.data.options import read_options_from
    from raysst.label.remote import Remote
    from raysst.label.run import Request, label

    address, gpus = shared.pop("address"), shared.pop("gpus")
    if endpoint is None and (limit or concurrency or resume):
        raise InputError("--limit, --concurrency and --resume are for a model behind --endpoint.")
    options, place = read_options_from(shared | {"classes": classes}), StoragePath.for_output(out)
    described = dict(zip_longest(options.classes, options.descriptions, fillvalue=""))
    remote = (
        None
        if endpoint is None
        else Remote(endpoint, concurrency or Remote.concurrency, limit, resume)
    )
    request = Request(model, described, instruction, examples, max_tokens, remote)
    with progress() as listener:
        done = label(file, place, options, request, gpus, address, listener)
    table([["label", "rows"], *done.counts.items(), *[["(empty)", done.empty]] * bool(done.empty)])
    wrote = f"\nWrote {done.rows:,} rows to {place}. They are model-labelled, by {model}."
    say(f"{wrote} {done.cost}".rstrip())


def augment(
    file: Annotated[str, Argument(help="The texts.")],
    model: Annotated[
        list[str], Option(help="A translation model. Repeat it: there and back.", metavar="NAME")
    ],
    out: flags.OutFile,
    prompt: Annotated[
        list[str] | None, Option(help="Put before each text; one for each model, as T5 needs.")
    ] = None,
    text_column: flags.TextColumn = None,
    encoding: flags.Encoding = None,
    address: flags.Address = None,
    gpus: flags.Gpus = None,
) -> None:
    """Add a back-translation of each text, for the baselines that need one."""
    from raysst.core.storage import StoragePath
    from raysst.data.options import read_options_from
    from raysst.label.augment import augment

    options = read_options_from({"text_column": text_column, "encoding": encoding})
    place = StoragePath.for_output(out)
    with progress() as listener:
        changed = augment(file, place, options, model, prompt or (), gpus, address, listener)
    say(f'Wrote {place}, with the column "augmented". {changed:,} texts were reworded.')
