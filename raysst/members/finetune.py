"""Fine-tune the whole network on a lesson."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from raysst.core.arrays import Array
from raysst.members import layers
from raysst.members.lesson import Lesson, Trace
from raysst.members.losses import Objective, contrastive
from raysst.predict.tokens import lengths_of, training_batches, within_budget

if TYPE_CHECKING:
    from raysst.members.worker import Worker

_WARM_UP = 0.1


def rate_at(progress: float) -> float:
    """The share of the learning rate: linear warm-up, then linear decay to zero."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


def allocate_moments(optimizer: torch.optim.Optimizer) -> None:
    """Before a batch is sized to fit. Left to AdamW's first step, they might find no room."""
    for group in optimizer.param_groups:
        for tensor in group["params"]:
            if tensor.requires_grad and not optimizer.state[tensor]:
                moments = {name: torch.zeros_like(tensor) for name in ("exp_avg", "exp_avg_sq")}
                optimizer.state[tensor] = {"step": torch.zeros((), device=tensor.device), **moments}


def optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, torch.Tensor]:
    return {
        f"optimizer.{index}.{name}": tensor
        for index, moments in optimizer.state_dict()["state"].items()
        for name, tensor in moments.items()
    }


def load_optimizer(optimizer: torch.optim.Optimizer, state: Mapping[str, torch.Tensor]) -> None:
    """From `optimizer_state`'s tensors, which may stand among others."""
    moments: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in state.items():
        if key.startswith("optimizer."):
            _, index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def plan_batches(lesson: Lesson, lengths: Array) -> list[Array]:
    """Every batch of a lesson, as positions in it: turn by turn, then epoch by epoch."""
    rng = np.random.default_rng(lesson.seed)
    turns = np.zeros(len(lengths)) if lesson.turns is None else lesson.turns
    batches = []
    for turn in np.unique(turns):
        positions = np.flatnonzero(turns == turn)
        for _ in range(lesson.schedule.epochs):
            epoch = training_batches(lengths[positions], lesson.schedule.batch_size, rng)
            batches += [positions[batch] for batch in epoch]
    return batches


def plan_rates(lesson: Lesson, batches: list[Array]) -> list[float]:
    """The learning rate of each batch."""
    schedule, counts = lesson.schedule, [len(batches)]
    if lesson.turn_decay and lesson.turns is not None:
        turns = [lesson.turns[batch[0]] for batch in batches]
        counts = np.unique_counts(turns).counts.tolist()
    span = schedule.stop - schedule.start
    return [
        schedule.learning_rate * rate_at(schedule.start + span * (step + 0.5) / count)
        for count in counts
        for step in range(count)
    ]


def finetune(
    worker: "Worker", network: nn.ModuleDict, optimizer: torch.optim.Optimizer, objective: Objective
) -> Trace:
    """`network` holds the "head", and the encoder's "body"."""
    lesson, encoder, half = objective.lesson, worker.encoder, worker.half
    tokens, lower = worker.tokens(lesson.rows), worker.lower(lesson.rows)
    lengths, upper = lengths_of(tokens), layers.from_cut(encoder, worker.cut)
    batches, body = plan_batches(lesson, lengths), network["body"]
    scaler = torch.amp.GradScaler("cuda", enabled=half == torch.float16)
    probabilities = torch.zeros_like(objective.targets)
    losses = objective.weights.new_zeros(len(lengths))

    def accumulate(batch: Array, budget: int) -> None:
        optimizer.zero_grad()
        # Each part casts the weights and adds their gradients again, so parts are large.
        for part in within_budget(lengths[batch], 2 * budget):
            positions = encoder.send(batch[part])
            shared = all(at in lower for at in batch[part])
            embed, inputs = (upper, lower) if shared else (encoder.embed, tokens)
            with ByteDropout() if encoder.quick else nullcontext():
                features = embed(body, [inputs[at] for at in batch[part]], half)
            logits = network["head"](features)
            loss = objective(logits, positions)
            if lesson.contrast:  # among the rows that fit the device together
                loss = loss + lesson.contrast * contrastive(features, objective.targets[positions])
            scaler.scale(loss.sum() / len(batch)).backward()
            probabilities[positions] = objective.target.activation(logits.detach())
            losses[positions] = loss.detach()

    layers.train(body, worker.cut)
    allocate_moments(optimizer)
    torch.manual_seed(lesson.seed)
    for batch, rate in zip(batches, plan_rates(lesson, batches), strict=True):
        for group in optimizer.param_groups:
            group["lr"] = rate
        encoder.within_memory(partial(accumulate, batch), lengths[batch])
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    optimizer.zero_grad()
    return Trace(probabilities.cpu().numpy(), float(losses.mean()))


class ByteDropout(TorchFunctionMode):
    """Dropout from one random byte a value, so its rate is rounded to a 256th.

    torch draws a whole random number for each value, which is a fifth of a training step.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not nn.functional.dropout or not kwargs["training"]:
            return func(*args, **kwargs)
        values, dropped = args[0], round(kwargs["p"] * 256)
        if not 0 < dropped < 256:
            return func(*args, **kwargs)
        words = torch.empty(-(-values.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: values.numel()].view(values.shape)
        kept = draws.ge_(dropped).view(torch.int8)  # torch casts signed bytes faster
        return values * kept.to(values.dtype).mul_(256 / (256 - dropped))
