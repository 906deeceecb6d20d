"""A real transformer that is small enough to train in a test, and needs no download."""

import re
from collections import Counter


def save_tiny_encoder(folder, texts, width=32):
    """A one-layer BERT with random weights that knows the commonest words of `texts`."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    counts = Counter(word for text in texts for word in re.findall(r"\w+|\S", text.lower()))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict(counts.most_common(5000))]
    BertTokenizer(vocab={word: code for code, word in enumerate(words)}).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=width,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=128,
    )
    torch.manual_seed(0)
    BertModel(config).save_pretrained(folder)
    return folder
