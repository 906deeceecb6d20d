"""A job over a table whose rows say where they were computed, for scripts with their own Ray."""

import time

import numpy as np
import pandas as pd
import ray

from raysst.data.columns import ReadOptions
from raysst.data.sources import parts_of
from raysst.engine.mapping import mapped_by


class Whereabouts:
    def move_to(self, device):
        pass

    def columns(self, texts, second):
        time.sleep(0.1)
        node = ray.get_runtime_context().get_node_id() if ray.get_gpu_ids() else "cpu"
        return {"node": np.array([node] * len(texts))}


def job(gpus, batches):
    rows = pd.DataFrame({"text": ["a"] * 256 * batches, "text_pair": ""})
    parts = parts_of(rows[:1], "input", ReadOptions())
    return mapped_by(Whereabouts(), parts, lambda _: [rows], gpus)
