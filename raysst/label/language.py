"""An instruction-tuned language model as a classifier, by the likelihood of each class's name.

It generates nothing, so a text can sway the answer but never add one. The prompt is put together
from tokens, and a text that spells a control token stays plain text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.target import OneOf
from raysst.predict.devices import halving
from raysst.predict.hub import ModelFiles
from raysst.predict.tokens import within_budget

_SLOT = "\ue000"  # stands for a message while a chat template is filled in
_MOST_SEQUENCES = 256  # rows times classes in one pass


@dataclass(frozen=True)
class Question:
    names: Sequence[str]
    instruction: str
    examples: Sequence[tuple[str, str]]  # a text, and its class's name
    max_tokens: int  # of each text
    descriptions: Sequence[str] = ()  # of the classes, in their order; any may be empty


class LanguageModel:
    def __init__(self, name: str, question: Question) -> None:
        import transformers

        advice = "Name one that writes, such as google/flan-t5-base."
        files = ModelFiles(name, None, advice)
        config = files.config
        self._answers_apart: bool = config.is_encoder_decoder
        if self._answers_apart:
            kind = transformers.AutoModelForSeq2SeqLM
        elif type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(
            config, "is_decoder", False
        ):
            raise InputError(f'"{name}" is an encoder. {advice}')
        else:
            kind = transformers.AutoModelForCausalLM
        self._tokenizer = files.tokenizer()
        self.network, missing = files.network(kind)
        files.require_whole(missing)
        self._shares_prompts = self._answers_apart or _caches_only_attention(self.network)
        self._budget = 8192  # tokens in one pass
        self._question = question
        self._before, self._after, self._answers = self._prompt()
        if len(set(map(tuple, self._answers))) < len(self._answers):
            raise InputError(f'"{name}" cannot tell the names of these classes apart. Reword them.')
        longest = (
            len(self._before + self._after) + question.max_tokens + max(map(len, self._answers))
        )
        if (limit := _most_tokens(config)) and longest > limit:
            raise InputError(
                f'A prompt may take {longest:,} tokens, and "{name}" reads {limit:,}. '
                "Lower --max-tokens, or leave out the examples."
            )

    def probabilities(self, texts: Sequence[str]) -> Array:
        """(n, classes)."""
        prompts = [self.prompt_for(text) for text in texts]
        scores = np.empty((len(texts), len(self._answers)), np.float32)
        fill = self._fill_by_prompt if self._shares_prompts else self._fill_by_sequence
        whole = scores.size * max(map(len, prompts), default=0)
        budget = min(self._budget, 1024) if self.network.device.type == "cpu" else self._budget
        with torch.inference_mode():
            self._budget = halving(partial(fill, scores, prompts), budget, whole)
        return OneOf.probabilities(scores)

    def move_to(self, device: torch.device) -> None:
        self.network.to(device, None if device.type == "cuda" else torch.float32)

    def columns(self, texts: Sequence[str], second: Sequence[str]) -> dict[str, Array]:
        found = self.probabilities([f"{a} {b}" for a, b in zip(texts, second, strict=True)])
        return {"code": OneOf.likeliest(found), "confidence": found.max(1)}

    def prompt_for(self, text: str) -> list[int]:
        return self._before + self._text(text) + self._after

    def _plain(self, text: str) -> list[int]:
        tokens: list[int] = self._tokenizer(
            text, add_special_tokens=False, split_special_tokens=True
        ).input_ids
        return tokens

    def _text(self, text: str) -> list[int]:
        """On one line, so that it cannot pose as a later field."""
        most = self._question.max_tokens
        return self._plain(" " + " ".join(text[: 40 * most].split()))[:most]

    def _prompt(self) -> tuple[list[int], list[int], list[list[int]]]:
        """The tokens before a text, those after it, and each class's answer."""
        question, tokenizer = self._question, self._tokenizer
        chat = not self._answers_apart and tokenizer.chat_template
        start, end = [tokenizer.bos_token_id] * (tokenizer.bos_token_id is not None), []
        if chat:
            frame = _chat_frame(tokenizer)
            start, end = tokenizer(frame.split(_SLOT), add_special_tokens=False).input_ids
        elif self._answers_apart:
            end = [tokenizer.eos_token_id]
        described = zip(question.names, question.descriptions, strict=False)
        meanings = "".join(
            f"\n{name}: {' '.join(meaning.split())}" for name, meaning in described if meaning
        )
        choices = f"Choose one of: {', '.join(question.names)}.{meanings}"
        ask = self._plain(f"\n{question.instruction} {choices}\nAnswer:")
        for text, name in question.examples:
            start += self._plain("Text:") + self._text(text) + ask + self._plain(f" {name}\n\n")
        lead = "" if chat or self._answers_apart else " "
        answers = [self._plain(lead + name) for name in question.names]
        # Without an end, an answer is always at least as likely as a longer one that it begins.
        nested = any(a != b and b[: len(a)] == a for a in answers for b in answers)
        stop = [tokenizer.eos_token_id] if chat or self._answers_apart else self._plain("\n")
        return (
            start + self._plain("Text:"),
            ask + end,
            [answer + stop * nested for answer in answers],
        )

    def _fill_by_prompt(self, scores: Array, prompts: list[list[int]], budget: int) -> None:
        """Fill `scores` with each answer's log-likelihood. Answers share one read of a prompt."""
        most = min(_MOST_SEQUENCES, max(1, budget // 4))
        for first in range(0, len(self._answers), most):
            answers = self._answers[first : first + most]
            for batch in within_budget(np.array(list(map(len, prompts))), budget):
                for part in np.array_split(batch, -(-len(batch) // (most // len(answers)))):
                    found = self._likelihoods([prompts[at] for at in part], answers)
                    scores[part, first : first + most] = found.cpu().numpy()

    def _fill_by_sequence(self, scores: Array, prompts: list[list[int]], budget: int) -> None:
        """The same for a model with a running state, which padding on the left would change.

        Answers that differ only in their last token share a sequence.
        """
        stems: dict[tuple[int, ...], list[int]] = {}
        for code, answer in enumerate(self._answers):
            stems.setdefault(tuple(answer[:-1]), []).append(code)
        jobs = [(row, stem) for row in range(len(prompts)) for stem in stems]
        lengths = np.array([len(prompts[row]) + len(stem) for row, stem in jobs])
        for batch in within_budget(lengths, budget):
            taken = [jobs[at] for at in batch]
            tokens, _ = self._padded([[*prompts[row], *stem] for row, stem in taken], "right")
            kept = tokens.shape[1] + 1 - min(len(prompts[row]) for row, _ in taken)
            logits = self.network(tokens, use_cache=False, logits_to_keep=kept).logits
            for (row, stem), read in zip(taken, logits, strict=True):
                steps = read[len(prompts[row]) - 1 - tokens.shape[1] :][: len(stem) + 1]
                answers, _ = self._padded([self._answers[code] for code in stems[stem]], "right")
                chosen = steps.float().log_softmax(-1).gather(1, answers.T)
                scores[row, stems[stem]] = chosen.sum(0).cpu().numpy()

    def _likelihoods(self, prompts: list[list[int]], wanted: list[list[int]]) -> Tensor:
        """(rows, answers)."""
        rows, classes, network = len(prompts), len(wanted), self.network
        tokens, mask = self._padded(prompts, "right" if self._answers_apart else "left")
        answers, present = (tensor.repeat(rows, 1) for tensor in self._padded(wanted, "right"))
        each = mask.repeat_interleave(classes, 0)
        if self._answers_apart:
            read = network.get_encoder()(tokens, attention_mask=mask).last_hidden_state
            logits = network(
                encoder_outputs=(read.repeat_interleave(classes, 0),),
                attention_mask=each,
                decoder_input_ids=network.prepare_decoder_input_ids_from_labels(labels=answers),
            ).logits
        else:
            places = (mask.cumsum(1) - 1).clamp(min=0)
            read = network(
                tokens, attention_mask=mask, position_ids=places, use_cache=True, logits_to_keep=1
            )
            logits = read.logits[:, -1:].repeat_interleave(classes, 0)
            if answers.shape[1] > 1:
                read.cache.batch_repeat_interleave(classes)
                later = network(
                    answers[:, :-1],
                    attention_mask=torch.cat([each, torch.ones_like(answers[:, :-1])], 1),
                    position_ids=each.sum(1, keepdim=True)
                    + torch.arange(answers.shape[1] - 1, device=each.device),
                    cache=read.cache,
                )
                logits = torch.cat([logits, later.logits], 1)
        chosen: Tensor = logits.float().log_softmax(-1).gather(2, answers[..., None])[..., 0]
        return (chosen * present).sum(1).view(rows, classes)

    def _padded(self, rows: list[list[int]], side: str) -> tuple[Tensor, Tensor]:
        tensors = [torch.tensor(row, device=self.network.device) for row in rows]
        pad = torch.nn.utils.rnn.pad_sequence
        return pad(tensors, True, 0, side), pad(list(map(torch.ones_like, tensors)), True, 0, side)


def _chat_frame(tokenizer: Any) -> str:
    """A request, and all that stands before its answer when the model does not think first."""
    asked = [{"role": "user", "content": _SLOT}]
    render = partial(tokenizer.apply_chat_template, tokenize=False, enable_thinking=False)
    frame: str = render(asked, add_generation_prompt=True)
    answered: str = render([*asked, {"role": "assistant", "content": _SLOT}])
    if answered.startswith(frame) and _SLOT in answered[len(frame) :]:
        return answered.rpartition(_SLOT)[0]
    return frame + "\n</think>\n\n" * frame.rstrip().endswith("<think>")


def _caches_only_attention(network: Any) -> bool:
    """Whether all that the model keeps of a prompt is keys and values, which can be repeated."""
    from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

    with torch.inference_mode():
        read = network(torch.zeros(1, 2, dtype=torch.long), use_cache=True)
    kinds = set(map(type, getattr(read.get("cache"), "layers", [None])))
    return kinds <= {DynamicLayer, DynamicSlidingWindowLayer}


def _most_tokens(config: Any) -> int | None:
    """None for a model without a table of positions, such as T5 or Mamba."""
    text = config.get_text_config()
    return getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)
