"""ASReview's default model. It needs an older pandas, and so an environment of its own."""

import json
import sys

import pandas as pd
from asreview import ActiveLearningCycle, Simulate
from asreview.models.models import get_ai_config

asked = json.load(sys.stdin)
rows = pd.DataFrame(asked["rows"])
prior = [len(rows), int(rows[rows["included"] == 0].sample(1, random_state=asked["seed"]).index[0])]
rows.loc[len(rows)] = asked["description"], "", 1
cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
cycle.n_query = asked["turn"]
simulation = Simulate(rows, rows["included"], cycle, print_progress=False)
simulation.label(prior)
simulation.review()
print(json.dumps(simulation._results["label"].astype(int).tolist()[1:]))
