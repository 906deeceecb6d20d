"""A made-up task that a tiny encoder can learn: texts that lean on one topic's words."""

import numpy as np
import pandas as pd

TOPICS = {
    "food": "bread soup rice apple salt oven cheese lemon",
    "sport": "goal team race ball coach match score medal",
    "travel": "train hotel map ticket beach flight road harbour",
}
WORDS = [*" ".join(TOPICS.values()).split(), "the", "a", "of", "and"]


def table(rows, seed):
    rng = np.random.default_rng(seed)
    labels = np.resize(list(TOPICS), rows)

    def text(label):
        words = [*rng.choice(TOPICS[label].split(), 5), *rng.choice(WORDS, rng.integers(3, 9))]
        return " ".join(rng.permutation(words))

    ids = [f"r{row}" for row in range(rows)]
    return pd.DataFrame({"id": ids, "text": list(map(text, labels)), "label": labels})


def corrupted(clean):
    """Every fifth row takes the label of the row above it, which is another class."""
    return clean.assign(label=clean["label"].mask(clean.index % 5 == 4, clean["label"].shift()))


def paired(single):
    words = single["text"].str.split()
    return single.assign(text=words.str[:4].str.join(" "), text_pair=words.str[4:].str.join(" "))


KEYWORDS = "bread,soup,goal,team,train,hotel;salt,oven,coach,match,beach,flight"


def reworded(rows):
    """With each text's words, but for the first, in the other order."""
    return rows.assign(augmented=rows["text"].str.split().str[:0:-1].str.join(" "))
