"""Checkpoints for any method, as a journal of what the committee answered.

A method is a pure function of its seed and of those answers. To resume, it runs again from the
top: up to the last whole checkpoint its calls are answered from the journal, at no cost, and
there the members get their states back. So no method has to save or restore anything itself.

Checkpoint N is `N.members.npz` (weights and optimisers) and then `N.answers.npz`, which marks it
complete. Only the last two keep their members.
"""

import io
import zipfile
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from raysst.methods.committee import Committee, Listener, Stage
from raysst.model.lesson import Array, Lesson, State, Trace
from raysst.storage import Place

Answer = dict[int, State]  # by member


class Checkpointed:
    def __init__(self, committee: Committee, folder: Place, listener: Listener) -> None:
        self._committee, self._folder, self._listener = committee, folder, listener
        self.resumed_at = whole_checkpoints(folder)
        self._passed = 0  # checkpoints behind the method
        self._answers: list[Answer] = []
        self._journal: dict[int, Answer] | None = None

    @property
    def _replaying(self) -> bool:
        return self._passed < self.resumed_at

    def reset(self, seeds: Mapping[int, int | None]) -> None:
        if not self._replaying:
            self._committee.reset(seeds)

    def learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]:
        def ask() -> Answer:
            traces = self._committee.learn(lessons).items()
            return {k: {"seen": t.probabilities, "loss": np.array(t.loss)} for k, t in traces}

        return {k: Trace(own["seen"], float(own["loss"])) for k, own in self._answer(ask).items()}

    def score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        def ask() -> Answer:
            return {k: {"logits": own} for k, own in self._committee.score(rows).items()}

        return {member: own["logits"] for member, own in self._answer(ask).items()}

    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]:
        answer = self._answer(lambda: self._states(members, with_optimizer))
        return [answer[member] for member in members]

    def restore(self, states: Mapping[int, State]) -> None:
        if not self._replaying:
            self._committee.restore(states)

    def announce(self, stage: Stage) -> None:
        self._committee.announce(stage)
        if not self._replaying:
            self._listener(stage)

    def checkpoint(self, members: Sequence[int] = ()) -> None:
        folder, number = self._folder, self._passed + 1
        if not self._replaying:
            _save(_file(folder, number, "members"), [self._states(members, True)])
            _save(_file(folder, number, "answers"), self._answers)
            _file(folder, number - 2, "members").remove()
        elif number == self.resumed_at:
            self._committee.restore(_load(_file(folder, number, "members")).get(0, {}))
        self._passed, self._answers, self._journal = number, [], None

    def _states(self, members: Sequence[int], with_optimizer: bool) -> Answer:
        return dict(zip(members, self._committee.snapshot(members, with_optimizer), strict=True))

    def _answer(self, ask: Callable[[], Answer]) -> Answer:
        if self._replaying:
            if self._journal is None:
                self._journal = _load(_file(self._folder, self._passed + 1, "answers"))
            answer = self._journal.get(len(self._answers), {})
        else:
            answer = ask()
        self._answers.append(answer)
        return answer


def whole_checkpoints(folder: Place) -> int:
    """The number of the last checkpoint that is intact, and whose journal is."""
    number = 0
    while _intact(_file(folder, number + 1, "answers")):
        number += 1
    while number and not _intact(_file(folder, number, "members")):
        number -= 1
    return number


def _file(folder: Place, number: int, kind: str) -> Place:
    return folder / f"{number:05d}.{kind}.npz"


def _intact(place: Place) -> bool:
    if not place.exists():
        return False
    try:
        with zipfile.ZipFile(io.BytesIO(place.read())) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, ValueError):
        return False


def _save(place: Place, answers: list[Answer]) -> None:
    with place.writing() as stream, zipfile.ZipFile(stream, "w") as archive:
        for call, answer in enumerate(answers):
            for member, arrays in answer.items():
                for name, array in arrays.items():
                    with archive.open(
                        f"{call}/{member}/{name}.npy", "w", force_zip64=True
                    ) as entry:
                        np.lib.format.write_array(entry, array, allow_pickle=False)


def _load(place: Place) -> dict[int, Answer]:
    answers: dict[int, Answer] = {}
    for key, array in np.load(io.BytesIO(place.read()), allow_pickle=False).items():
        call, member, name = key.split("/", 2)
        answers.setdefault(int(call), {}).setdefault(int(member), {})[name] = array
    return answers
