"""A real transformer that is small enough to train in a test, and needs no download."""

import json
import re
from collections import Counter

WRITERS = {  # each architecture, and what it needs to be small
    "llama": {},
    "qwen3": {"num_key_value_heads": 2, "head_dim": 16},
    "gpt_neox": {},
    "lfm2": {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
    "mamba": {"state_size": 4},
}


def save_tiny_encoder(folder, texts, width=32, layers=1):
    """A BERT with random weights that knows the commonest words of `texts`."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    counts = Counter(word for text in texts for word in re.findall(r"\w+|\S", text.lower()))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict(counts.most_common(5000))]
    BertTokenizer(vocab={word: code for code, word in enumerate(words)}).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=128,
    )
    torch.manual_seed(0)
    BertModel(config).save_pretrained(folder)
    return folder


def save_tiny_writer(folder, words, kind):
    """A language model with random weights: "t5", one of `WRITERS`, or "chat" for a template."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    special = ["<pad>", "</s>", "<unk>", "<user>", "<bot>"]
    vocabulary = {word: code for code, word in enumerate([*special, *words, "<", ">", "bot"])}
    backend = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.add_special_tokens(special)
    named = dict(zip(("pad_token", "eos_token", "unk_token"), special, strict=False))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **named)
    if kind == "chat":
        tokenizer.chat_template = "<user>{{ messages[-1].content }}</s><bot>"
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"vocab_size": len(vocabulary), "hidden_size": 32, "num_attention_heads": 2}
    if kind == "t5":
        config = transformers.T5Config(**sizes, d_ff=32, num_layers=1, decoder_start_token_id=0)
        transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    else:
        kind = "llama" if kind == "chat" else kind
        more = {"intermediate_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}
        config = transformers.AutoConfig.for_model(kind, **sizes, **more, **WRITERS[kind])
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def save_tiny_translator(folder, words, seed):
    """A Marian model with random weights, and a real SentencePiece vocabulary."""
    import sentencepiece
    import torch
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    folder.mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(words),
        model_prefix=folder / "pieces",
        model_type="word",
        vocab_size=len(words) + 3,
        minloglevel=2,
    )
    pieces = ["</s>", "<unk>", "<pad>", *(f"▁{word}" for word in words)]
    (folder / "pieces.json").write_text(json.dumps({piece: at for at, piece in enumerate(pieces)}))
    files = (str(folder / name) for name in ("pieces.model", "pieces.model", "pieces.json"))
    MarianTokenizer(*files).save_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    config = MarianConfig(
        vocab_size=len(pieces),
        d_model=32,
        init_std=0.5,
        pad_token_id=2,
        decoder_start_token_id=2,
        forced_eos_token_id=None,
        **{f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()},
    )
    torch.manual_seed(seed)
    MarianMTModel(config).save_pretrained(folder)
    return str(folder)
