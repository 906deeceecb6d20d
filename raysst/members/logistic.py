"""Fit a linear head on fixed features by solving its convex problem."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from raysst.members.lesson import Trace
from raysst.members.losses import Objective

_BIAS_PULL = 0.01  # nearly free, yet finite for a class that the lesson lacks
_BLOCK = 1 << 19  # logits at a time, so that a CPU's cache holds the loss's steps


class _Solver(torch.optim.LBFGS):
    """Without the wrappers that import torch's compiler, which takes each new actor seconds."""

    add_param_group = inspect.unwrap(torch.optim.LBFGS.add_param_group)
    zero_grad = inspect.unwrap(torch.optim.LBFGS.zero_grad)


@contextmanager
def threads_for(products: int) -> Iterator[None]:
    """One thread for a small problem.

    Threads meet after each of its many short steps. On shared cores, one that has lost its core
    keeps the others waiting far longer than the step takes.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if products < 1 << 26 else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def solve_head(head: nn.Linear, features: Tensor, objective: Objective) -> Trace:
    """Minimise C * sum(loss) + |W - W0|^2 / 2, where W0 is the head as it stands.

    From zero weights this is scikit-learn's logistic regression. From trained weights, the pull
    keeps what earlier lessons taught, as a small learning rate does in fine-tuning. Features are
    centred and scaled to unit mean length, so that one C suits every encoder.
    """
    lesson = objective.lesson
    schedule = lesson.schedule
    c = schedule.c * (schedule.stop - schedule.start) * lesson.temperature**2
    mean = features.mean(0)
    scale = (features - mean).square().sum(1).mean().sqrt().clamp(min=1e-3)
    standard = (features - mean) / scale
    with torch.no_grad():
        before: Tensor = head(features)
    weight = torch.zeros_like(head.weight, requires_grad=True)
    bias = torch.zeros_like(head.bias, requires_grad=True)
    # A bias as long as a typical feature keeps the problem well conditioned.
    bias_scale: float = features.shape[1] ** -0.5 * 4

    def logits(rows: slice = slice(None)) -> Tensor:
        return before[rows] + nn.functional.linear(standard[rows], weight, bias * bias_scale)

    whole = objective.spread is not None or features.device.type != "cpu"
    size = len(features) if whole else _BLOCK // len(bias)
    blocks = [slice(start, start + size) for start in range(0, len(features), size)]

    optimizer = _Solver(
        [weight, bias],
        max_iter=100,
        history_size=10,
        tolerance_grad=1e-5,
        tolerance_change=1e-7,
        line_search_fn="strong_wolfe",
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        pull = weight.square().sum() + _BIAS_PULL * (bias * bias_scale).square().sum()
        loss: Tensor = pull / (2 * c * len(features))
        loss.backward()
        for rows in blocks:
            part = objective(logits(rows), rows).sum() / len(features)
            part.backward()
            loss = loss.detach() + part.detach()
        return loss

    optimizer.step(closure)
    with torch.no_grad():
        head.weight.add_(weight / scale)
        head.bias.add_(bias * bias_scale - weight @ mean / scale)
        after = logits()
        losses = torch.cat([objective(after[rows], rows) for rows in blocks])
        return Trace(objective.target.activation(after).cpu().numpy(), float(losses.mean()))
