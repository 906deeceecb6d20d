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


def tagged(rows, seed, none=False):
    """Texts on one or two of the topics, and with `none`, some on neither."""
    rng, found = np.random.default_rng(seed), []
    for row in range(rows):
        names = sorted(rng.choice(list(TOPICS), rng.integers(1 - none, 3), replace=False))
        words = [word for name in names for word in rng.choice(TOPICS[name].split(), 5)]
        text = " ".join(rng.permutation([*words, *rng.choice(WORDS[-4:], rng.integers(4, 9))]))
        found.append((f"r{row}", text, ",".join(names) or "none"))
    return pd.DataFrame(found, columns=["id", "text", "label"])


def flipped(clean):
    """Every fifth row gains or loses a label, but keeps at least one."""
    rng, labels = np.random.default_rng(0), [set(cell.split(",")) for cell in clean["label"]]
    for names in labels[4::5]:
        names ^= {rng.choice([name for name in TOPICS if names != {name}])}
    return clean.assign(label=[",".join(sorted(names)) for names in labels])
