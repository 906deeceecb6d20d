"""The one loop that runs any method, for a training run, a sweep's trial or a comparison's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from raysst.methods.committee import Committee, Model
from raysst.methods.method import C, Findings, Method, S
from raysst.methods.problem import Labeled
from raysst.methods.progress import Stage, Watch


@dataclass(frozen=True)
class Outcome:
    """A method whose rounds have ended."""

    finish: Callable[[Labeled], Model]
    derived: Callable[[Model, Labeled], dict[str, Model]]
    findings: Findings | None
    stopped: str


def run_rounds(method: Method[C, S], committee: Committee, watch: Watch) -> Outcome:
    members = range(method.settings.classifiers) if method.keeps_members else ()
    begins, ends = method.doing
    watch.announce(Stage("preparing the first round", 0))
    state = method.start(committee)
    watch.checkpoint(members)
    while not state.stopped:
        before = Stage(begins, method.progress(state), state.round + 1)
        watch.announce(before)
        state = method.step(state, committee)
        after = Stage(ends, method.progress(state), state.round, method.figures(state))
        watch.after_round(after)
        watch.checkpoint(members)
        watch.announce(after)
    watch.announce(Stage("making the final classifier", method.progress(state)))
    state = method.conclude(state, committee)
    watch.checkpoint(())
    return Outcome(
        partial(method.finish, state, committee=committee),
        partial(method.derived, committee=committee),
        method.audit(state),
        state.stopped,
    )
