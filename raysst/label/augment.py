"""A table in, and the same table out with a back-translation of each text."""

from collections.abc import Iterator, Sequence

import pandas as pd

from raysst.core.errors import InputError
from raysst.core.problem import AUGMENTED
from raysst.core.progress import Listener, Stage
from raysst.core.storage import StoragePath
from raysst.data.columns import ReadOptions, header_key
from raysst.data.loading import read_texts, require_pool
from raysst.data.pool import text_hashes
from raysst.data.records import numbered, to_records
from raysst.data.sources import Source
from raysst.data.writers import check_target, escaping_formulas, write_table
from raysst.train.views import check_size

_MAX_TOKENS = 256


def augment(
    source: Source,
    out: StoragePath,
    reading: ReadOptions,
    models: Sequence[str],
    prompts: Sequence[str],
    gpus: int | None = None,
    address: str | None = None,
    listener: Listener = lambda _: None,
) -> int:
    """Returns how many texts were changed."""
    check_target(out)
    if len(prompts) not in (0, len(models)):
        raise InputError("Give one --prompt for each --model, or none.")
    task = read_texts(source, {}, reading)
    require_pool(task)
    check_size(task)

    def frames() -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        for piece in task.pool.pieces:
            for frame in numbered(piece.part.frames(reading, ("text",))):
                yield frame, to_records(frame, reading, ("text",), piece.part.name)

    if any(AUGMENTED in map(header_key, frame.columns) for frame, _ in frames()):
        raise InputError(f'{task.pool.name} already has a column "{AUGMENTED}". Rename it.')

    from raysst.engine.mapping import pool_mapped_by
    from raysst.engine.session import session
    from raysst.label.translation import Translators

    translators = Translators(models, prompts or [""] * len(models), _MAX_TOKENS)
    written: dict[int, str] = {}
    done = changed = 0
    listener(Stage("starting", 0))
    with session(address), pool_mapped_by(translators, task, gpus) as mapped:
        for rows in mapped:
            written.update(zip(text_hashes(rows), rows[AUGMENTED], strict=True))
            done += len(rows)
            changed += int((rows[AUGMENTED] != rows["text"].str.strip()).sum())
            listener(
                Stage(f"translated {done:,} of {len(task.pool):,} rows", done / len(task.pool))
            )
    tables = (
        frame.assign(
            augmented=pd.array([written.get(k, "") for k in text_hashes(records)], "string")
        )
        for frame, records in frames()
    )
    write_table(escaping_formulas(tables, out), out)
    return changed
