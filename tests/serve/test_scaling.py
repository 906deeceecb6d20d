import inspect
import math

import pytest
from ray.serve.config import AutoscalingContext

from raysst.serve.cluster import replicas_for


@pytest.mark.parametrize(
    ("requests", "rows", "replicas"),
    [(8, [8], 1), (40, [20, 20], 3), (6, [1024, 512], 6), (1, [], 1)],
)
def test_replicas_follow_the_rows_as_well_as_the_requests(requests, rows, replicas):
    unread = dict.fromkeys(inspect.signature(AutoscalingContext).parameters)
    metrics = {"rows": dict(enumerate(rows))} if rows else None
    load = {"total_num_requests": requests, "aggregated_metrics": metrics}
    assert math.ceil(replicas_for(AutoscalingContext(**unread | load))[0]) == replicas
