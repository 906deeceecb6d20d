"""A predictor as one ONNX graph, from tokens to probabilities."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from raysst.core.arrays import State
from raysst.core.errors import InputError
from raysst.predict.encoder import Encoder, load_arrays
from raysst.predict.predictor import Predictor


def _linear(head: State) -> nn.Linear:
    linear = nn.Linear(*head["weight"].shape[::-1])
    load_arrays(linear, head)
    return linear


class _Graph(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        cpu, self._target = torch.device("cpu"), predictor.target
        encoders = [Encoder(classifier.featurizer, cpu) for classifier in predictor.classifiers]
        self.bodies = nn.ModuleList(encoder.body for encoder in encoders)
        self.heads = nn.ModuleList(_linear(classifier.head) for classifier in predictor.classifiers)
        self.poolers = nn.ModuleList(encoder.pooler for encoder in encoders)
        codes = predictor.renaming.codes if predictor.renaming else np.arange(len(self._target))
        self._parts = [np.flatnonzero(codes == k).tolist() for k in range(len(self._target))]

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        token_type_ids: Tensor | None = None,
        chunk_weights: Tensor | None = None,
    ) -> Tensor:
        """With `chunk_weights`, (texts, rows), the rows are chunks."""
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        if token_type_ids is not None:
            inputs["token_type_ids"] = token_type_ids
        each = []
        for body, pool, head in zip(self.bodies, self.poolers, self.heads, strict=True):
            logits = head(pool(body(**inputs).last_hidden_state, attention_mask))
            logits = logits if chunk_weights is None else chunk_weights @ logits
            if logits.shape[-1] > len(self._parts):  # classes are merged
                merged = torch.amax if self._target.several else torch.logsumexp
                logits = torch.stack([merged(logits[:, part], -1) for part in self._parts], -1)
            each.append(self._target.activation(logits))
        return torch.stack(each).sum(0) / len(each)


def save_onnx(predictor: Predictor, folder: Path) -> None:
    """Write model.onnx, a tokenizer.json that pads and cuts as the graph needs, and the labels."""
    featurizer, *others = (classifier.featurizer for classifier in predictor.classifiers)
    if any(other.tokenizer != featurizer.tokenizer for other in others):
        raise InputError("This model's members have different tokenizers: one graph cannot serve.")
    names = ["input_ids", "attention_mask", *["token_type_ids"] * featurizer.segments]
    example = {name: torch.zeros(2, 6, dtype=torch.long) for name in names}
    example["attention_mask"] = torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
    shapes = {name: {0: "rows", 1: "tokens"} for name in names}
    if featurizer.tokenizer.chunking.most > 1:
        example["chunk_weights"] = torch.ones(3, 2)
        shapes["chunk_weights"] = {0: "texts", 1: "rows"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(predictor).eval(),
            kwargs=example,
            input_names=list(example),
            output_names=["probabilities"],
            dynamic_shapes=shapes,
            verbose=False,
        )
    assert program is not None
    program.save(folder / "model.onnx")  # past 2 GB, the weights go to a file beside it
    tokenizer = featurizer.tokenizer.load()
    tokenizer.enable_padding(
        pad_id=featurizer.padding_id, pad_token=tokenizer.id_to_token(featurizer.padding_id) or ""
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "labels.json").write_text(json.dumps(predictor.target.names), "utf-8")
