"""What the texts decide before training: the encoder's language, and how a row is cut. No torch."""

from dataclasses import replace

import numpy as np
import pandas as pd

from raysst.core.settings import MULTILINGUAL, MULTILINGUAL_BY_PRESET, WHOLE
from raysst.data.task import Task
from raysst.predict.chunks import Chunking
from raysst.predict.tokens import TokenizerSpec
from raysst.train.checks import cut_short, warnings_for
from raysst.train.plan import Plan

_SAMPLE = 200  # rows of the labeled table, and of the pool
_ODDS = 100  # of another language against English. Jargon and short texts stay below
_FOREIGN = 0.05  # the share of such texts that an English encoder should not be left with
_WORTH_CHUNKS = 1.25  # times the characters of one chunk, that whole texts must have
_TOO_LONG_TO_TEACH = 2.0


def sampled_texts(task: Task) -> list[str]:
    """Test rows decide nothing, so they are not among these."""
    tables = [own.records for role, own in task.tables.items() if role == "labeled"]
    tables.append(task.pool.sample)
    texts = (rows["text"].iloc[:: len(rows) // _SAMPLE + 1] for rows in tables if len(rows))
    return [text for column in texts for text in column if text.strip()]


def foreign_languages(task: Task) -> tuple[float, list[str]]:
    """The share of the texts that is clearly not English, and their commonest languages."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier, found = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True), []
    for text in (texts := sampled_texts(task)):
        chances = dict(identifier.rank(text[:300].lower()))
        language, chance = next(iter(chances.items()))
        if language != "zxx" and chance > _ODDS * chances["en"]:  # zxx: no language at all
            found.append(language)
    shares = pd.Series(found, dtype=str).value_counts(normalize=True)
    return len(found) / max(len(texts), 1), list(shares.index[:3][shares[:3] >= shares.max() / 5])


def for_language(plan: Plan, task: Task) -> tuple[Plan, Task]:
    """Unless the user named an encoder, texts in other languages get a multilingual one."""
    if plan.own_model or plan.preset not in MULTILINGUAL_BY_PRESET:
        return plan, task
    share, languages = foreign_languages(task)
    if share < _FOREIGN:
        return plan, task
    model = MULTILINGUAL_BY_PRESET[plan.preset]
    plan = replace(plan, settings=replace(plan.settings, model=model, revision=None))
    said = (
        f"About {share:.0%} of the texts are not English ({', '.join(languages)}), so the encoder "
        f"is {model}. --model names another."
    )
    if plan.settings.teacher and not plan.own_teachers:
        said += " The default teachers read only English, so none is used."
    return plan.without_default_teachers(), task.saying(said)


def for_length(plan: Plan, task: Task, tokenizer: TokenizerSpec) -> tuple[Plan, Task, Chunking]:
    """How the encoder first reads a row. With `task.long`, the labeled rows may ask for more."""
    settings, texts = plan.settings, sampled_texts(task)
    if task.pairs or not texts:
        plan = replace(plan, settings=replace(settings, chunks=1))
        return plan.tuning_what_it_can(), task, Chunking()
    width = _width(texts, tokenizer)
    sizes = np.array(list(map(len, texts)))
    more = sizes.clip(max=WHOLE * width).sum() / sizes.clip(max=width).sum()
    if settings.chunks is None and more >= _WORTH_CHUNKS:
        task = replace(task, long=bool(task.noisy or task.known.get("labeled")))
    if settings.chunks != 1 and more >= _TOO_LONG_TO_TEACH and settings.teacher:
        plan = plan.without_default_teachers()
        if not plan.settings.teacher:
            task = task.saying(
                "The texts are long, and a teacher reads only their start. None is used."
            )
    plan = plan.tuning_what_it_can()
    most = 1 if plan.settings.tuning == "once" else settings.chunks or 1  # tuning reads the start
    return plan, task, Chunking(width, most, len(task.columns) > 1)


def _width(texts: list[str], tokenizer: TokenizerSpec) -> int:
    """The characters that fit the encoder, in four of five texts."""
    room = tokenizer.max_tokens - 2
    rows = tokenizer.load().encode_batch([text[: 16 * room] for text in texts])
    tokens = np.array([max(1, row.special_tokens_mask.count(0)) for row in rows])
    characters = np.array([max((end for _, end in row.offsets), default=0) for row in rows])
    usual = np.quantile(characters / tokens, 0.2, weights=tokens, method="inverted_cdf")
    return max(room, int(usual * room))


def warnings_about(plan: Plan, task: Task, tokenizer: TokenizerSpec | None) -> list[str]:
    """Of the tables, and of how this encoder will read them, unless that is yet to be chosen."""
    warnings = warnings_for(task, tokenizer)
    if tokenizer and not task.long:
        warnings += cut_short(task, tokenizer.reading(plan.settings.chunks or 1))
    if tokenizer and plan.own_model and _knows_only_english(tokenizer):
        share, languages = foreign_languages(task)
        if share >= _FOREIGN:
            warnings.append(
                f"About {share:.0%} of the texts are not English ({', '.join(languages)}), which "
                f"is all that the encoder knows. Try --model {MULTILINGUAL}."
            )
    return warnings


def _knows_only_english(tokenizer: TokenizerSpec) -> bool:
    loaded = tokenizer.load()
    return loaded.get_vocab_size() < 100_000 and all(
        loaded.token_to_id(word) or loaded.token_to_id(f"\u0120{word}")
        for word in ("although", "throughout")
    )
