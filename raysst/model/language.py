"""An instruction-tuned language model as a classifier, by the likelihood of each class's name.

It generates nothing, so a text can sway the answer but never add one. The prompt is put together
from tokens, and a text that spells a control token stays plain text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysst.errors import InputError
from raysst.model.lesson import Array, softmax
from raysst.model.tokens import within_budget

_SLOT = "\ue000"  # stands for the request while a chat template is filled in
_MOST_SEQUENCES = 256  # rows times classes in one pass


@dataclass(frozen=True)
class Question:
    names: Sequence[str]
    instruction: str
    examples: Sequence[tuple[str, str]]  # a text, and its class's name
    max_tokens: int  # of each text


class LanguageModel:
    def __init__(self, name: str, question: Question) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            self._answers_apart: bool = config.is_encoder_decoder
            kind: Any = (
                transformers.AutoModelForSeq2SeqLM
                if self._answers_apart
                else transformers.AutoModelForCausalLM
            )
            self.network = kind.from_pretrained(name, trust_remote_code=False).eval()
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f'Cannot load the model "{name}": {str(error).splitlines()[0]}'
            ) from error
        if not (self._answers_apart or getattr(config, "is_decoder", True)):
            raise InputError(
                f'"{name}" is an encoder. Name one that writes, such as google/flan-t5-base.'
            )
        self._question = question
        self._before, self._after, self._answers = self._prompt()
        if len(set(map(tuple, self._answers))) < len(self._answers):
            raise InputError(f'"{name}" cannot tell the names of these classes apart. Reword them.')
        longest = (
            len(self._before + self._after) + question.max_tokens + max(map(len, self._answers))
        )
        if longest > (limit := getattr(config, "max_position_embeddings", 4096)):
            raise InputError(
                f'A prompt may take {longest:,} tokens, and "{name}" reads {limit:,}. '
                "Lower --max-tokens, or leave out the examples."
            )

    def probabilities(self, texts: Sequence[str]) -> Array:
        """(n, classes)."""
        prompts = [self.prompt_for(text) for text in texts]
        lengths, classes = np.array(list(map(len, prompts))), len(self._answers)
        scores = np.empty((len(texts), classes), np.float32)
        budget = 8192 if self.network.device.type == "cuda" else 1024
        for batch in within_budget(lengths, budget):
            for part in np.array_split(
                batch, min(len(batch), -(-len(batch) * classes // _MOST_SEQUENCES))
            ):
                with torch.inference_mode():
                    scores[part] = self._likelihoods([prompts[at] for at in part]).cpu().numpy()
        return softmax(scores)

    def columns(self, texts: Sequence[str], second: Sequence[str]) -> dict[str, Array]:
        found = self.probabilities([f"{a} {b}" for a, b in zip(texts, second, strict=True)])
        return {"code": found.argmax(1), "confidence": found.max(1)}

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
            turn = [{"role": "user", "content": _SLOT}]
            frame = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
            start, end = tokenizer(frame.split(_SLOT), add_special_tokens=False).input_ids
        elif self._answers_apart:
            end = [tokenizer.eos_token_id]
        ask = self._plain(
            f"\n{question.instruction} Choose one of: {', '.join(question.names)}.\nAnswer:"
        )
        for text, name in question.examples:
            start += self._plain("Text:") + self._text(text) + ask + self._plain(f" {name}\n\n")
        lead = "" if chat or self._answers_apart else " "
        answers = [self._plain(lead + name) for name in question.names]
        # Without an end, an answer is always at least as likely as a longer one that it begins.
        nested = any(a != b and b[: len(a)] == a for a in answers for b in answers)
        stop = [tokenizer.eos_token_id] if chat or self._answers_apart else self._plain("\n")
        return start + self._plain("Text:"), ask + end, [own + stop * nested for own in answers]

    def _likelihoods(self, prompts: list[list[int]]) -> Tensor:
        """Each answer's log-likelihood, (rows, classes). A prompt is read once for all answers."""
        rows, classes, network = len(prompts), len(self._answers), self.network
        tokens, mask = self._padded(prompts, "right" if self._answers_apart else "left")
        answers, present = (own.repeat(rows, 1) for own in self._padded(self._answers, "right"))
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
        tensors = [torch.tensor(own, device=self.network.device) for own in rows]
        pad = torch.nn.utils.rnn.pad_sequence
        return pad(tensors, True, 0, side), pad(list(map(torch.ones_like, tensors)), True, 0, side)
