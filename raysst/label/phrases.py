"""Distant supervision: a linking phrase says how a sentence relates to the one before it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import yaml

from raysst.core.errors import InputError
from raysst.core.seeds import generator
from raysst.core.storage import StoragePath
from raysst.core.words import words
from raysst.label.sentences import sentences_of

NEUTRAL = "neutral"
PHRASES = {
    "contrasting": ["However", "On the other hand", "In contrast", "On the contrary"],
    "reasoning": ["Therefore", "Thus", "Consequently", "As a result", "As a consequence"],
    "entailment": [
        "Specifically",
        "Precisely",
        "In particular",
        "Particularly",
        "That is",
        "In other words",
    ],
}


def read_phrases(place: StoragePath) -> dict[str, list[str]]:
    """YAML or JSON that gives each label a list of phrases."""
    try:
        loaded = yaml.load(place.read(), yaml.BaseLoader)  # every value stays a string
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {place}: {error}") from error
    if not (isinstance(loaded, dict) and loaded and all(map(_is_phrase_list, loaded.values()))):
        raise InputError(f"{place} should list phrases by label: `contrasting: [However, Yet]`.")
    every = [_plain(phrase) for phrases in loaded.values() for phrase in phrases]
    if NEUTRAL in loaded or len(set(every)) < len(every):
        raise InputError(f'In {place}, each phrase needs one label, and "{NEUTRAL}" takes none.')
    return dict(loaded)


def _is_phrase_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(p, str) and p for p in value)


def _plain(phrase: str) -> str:
    return " ".join(phrase.casefold().strip(" ,:").split())


@dataclass(frozen=True)
class PairRules:
    phrases: Mapping[str, Sequence[str]]
    seed: int

    def pairs_in(self, name: str, document: str) -> Iterator[dict[str, Any]]:
        """Every linked pair, and as many neutral ones. `draw` ranks them for balancing."""
        labels = {_plain(phrase): label for label in self.phrases for phrase in self.phrases[label]}
        # The comma tells "However, ..." from "However large" and "As a result of".
        opening = re.compile(f"({'|'.join(map(re.escape, labels))})\\s*[,:]\\s*", re.IGNORECASE)
        sentences, rng = sentences_of(document), generator(self.seed, name)
        links = [opening.match(sentence) for sentence in sentences]
        # With the phrase gone, a lowercase first letter would give the label away.
        bare = [s[link.end() :] if link else s for s, link in zip(sentences, links, strict=True)]
        bare = [sentence[:1].upper() + sentence[1:] for sentence in bare]
        prose = [sum(word[0].isalpha() for word in words(sentence)) >= 3 for sentence in bare]

        chosen = {
            (first, second): labels[_plain(link[1])]
            for first, second in pairwise(range(len(sentences)))
            if (link := links[second]) and prose[first] and prose[second]
        }
        usable = [index for index in range(len(sentences)) if prose[index]]
        wanted = 2 * len(chosen) + 1
        for _ in range(10 * wanted if usable else 0):
            first, second = (usable[index] for index in rng.integers(len(usable), size=2))
            if abs(first - second) > 1 and len(chosen) < wanted:
                chosen[first, second] = NEUTRAL
        for (first, second), label in chosen.items():
            pair = {"id": f"{name}:{first + 1}-{second + 1}", "text": bare[first]}
            yield pair | {"text_pair": bare[second], "label": label, "draw": rng.random()}
