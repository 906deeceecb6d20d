"""The shape of RST, WCT and every baseline."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import draw_seed
from raysst.core.settings import Settings
from raysst.core.target import Target
from raysst.members.committee import Committee, Model
from raysst.methods.history import GivenLabels
from raysst.methods.selection import PseudoLabels

Findings = PseudoLabels | GivenLabels
"""What a method concluded about the pool's rows."""


@dataclass(frozen=True, kw_only=True)
class Rounds:
    """What every method's state holds."""

    round: int = 0  # the last one that ended
    stopped: str = ""  # why no round follows


C = TypeVar("C", bound=Settings)
S = TypeVar("S", bound=Rounds)


class Method(ABC, Generic[C, S]):
    """All that a round hands to the next is in its state, which is what a checkpoint stores.

    A state is a frozen dataclass of arrays, numbers, lists, dicts and other such dataclasses.
    """

    family: ClassVar[str] = ""  # whose settings it takes: "rst", "wct", or either
    needs_noisy: ClassVar[bool] = False
    needs_clean: ClassVar[bool] = True
    reads_names: ClassVar[bool] = False  # the classes' names can stand in for clean rows
    several: ClassVar[bool] = False  # it has a form for several labels a row
    learns_thresholds: ClassVar[bool] = False  # of those labels, in its rounds
    needs_views: ClassVar[tuple[str, ...]] = ()  # the other wordings of a text that it reads
    members: ClassVar[int | None] = None  # None: as `classifiers` says
    uses_up_pool: ClassVar[bool] = False  # its rounds end by themselves, when no row is left
    stops_early: ClassVar[bool] = False  # it reads `patience`, and so needs `stopping_rows`
    keeps_members: ClassVar[bool] = False  # they go on learning from one round to the next
    votes: ClassVar[bool] = False  # in a comparison, its members' majority predicts
    doing: ClassVar[tuple[str, str]] = ("training", "selected")  # as a round begins and ends

    def __init__(self, problem: Problem, settings: C) -> None:
        self.problem, self.settings, self.target = problem, settings, problem.target

    @classmethod
    def accepts(cls, target: Target) -> bool:
        return cls.several or not target.several

    def seed(self, *where: int | str) -> int:
        return draw_seed(self.settings.seed, *where)

    @abstractmethod
    def start(self, committee: Committee) -> S: ...

    @abstractmethod
    def step(self, state: S, committee: Committee) -> S:
        """One round. The last one sets `stopped`."""

    def conclude(self, state: S, committee: Committee) -> S:
        """What follows the rounds and need not be repeated for other labeled rows."""
        return state

    @abstractmethod
    def finish(self, state: S, labeled: Labeled, committee: Committee) -> Model:
        """The model, having learned `labeled`: the problem's rows, and any held out from it."""

    def derived(
        self, state: S, model: Model, labeled: Labeled, committee: Committee
    ) -> dict[str, Model]:
        """Further models made from the finished one, by name."""
        return {}

    def guesses(self, state: S, committee: Committee) -> Labeled:
        """The committee's labels for the pool, if the method learns from teachers."""
        raise NotImplementedError

    def audit(self, state: S) -> Findings | None:
        """None leaves the audit to the finished model's predictions."""
        return None

    def progress(self, state: S) -> float:
        """The share of the work before `finish` that is done."""
        return 0.0

    def figures(self, state: S) -> Mapping[str, float]:
        """For the terminal and the dashboard."""
        return {}
