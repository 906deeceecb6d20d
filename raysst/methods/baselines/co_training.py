"""Co-training (Blum and Mitchell 1998): each member's most confident predictions teach the other.

A text has no second view, so the two differ by their samples of the labeled rows.
"""

from raysst.methods import selection
from raysst.methods.baselines.self_training import most_confident
from raysst.methods.baselines.shared import own_samples, retrain
from raysst.methods.committee import Committee, Stage
from raysst.methods.problem import Problem
from raysst.methods.selection import PseudoLabels
from raysst.methods.settings import RstSettings
from raysst.model.lesson import State

PAIR = (0, 1)


def co_training(problem: Problem, committee: Committee, settings: RstSettings) -> list[State]:
    samples = own_samples(problem.labeled, 2, settings)
    chosen = [PseudoLabels.empty(problem.classes)] * 2
    taught = {k: chosen[1 - k].hard for k in PAIR}
    for round_ in range(1, settings.rounds + 1):
        retrain(committee, samples, taught, problem.classes, settings, round_)
        problem.on_round()
        added = [most_confident(problem, chosen[k], committee, k, round_, settings) for k in PAIR]
        chosen = [chosen[k] + added[k] for k in PAIR]
        taught, size = {k: chosen[1 - k].hard for k in PAIR}, min(map(len, chosen))
        committee.announce(Stage("selected", 0, round_, {"pseudo_labels": size}))
        if not any(added) or size >= selection.goal(len(problem.pool), settings):
            break
    whole = dict.fromkeys(PAIR, problem.labeled)
    retrain(committee, whole, taught, problem.classes, settings, "final")
    return committee.snapshot(PAIR)
