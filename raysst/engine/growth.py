"""Ask an autoscaler for nodes. None publishes its limits, so the way to learn them is to ask."""

import json
import logging
import time
from contextlib import suppress

import ray
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.experimental.internal_kv import _internal_kv_get, internal_kv_get_gcs_client

from raysst.engine.placement import Capacity
from raysst.engine.session import is_private

log = logging.getLogger("raysst")

_PATIENCE = 30  # seconds in which an autoscaler answers a demand, if there is one


def capacity_for(members: int, gpus: int | None, minutes: float) -> Capacity:
    """The running nodes, once the cluster has grown as far as this many members can use."""
    now = Capacity.of_cluster()
    if gpus is not None:
        _grow("GPU", gpus, minutes)
    elif now.gpus or not now.cpus:
        _grow("GPU", members, minutes)
    if gpus == 0 or (gpus is None and not Capacity.of_cluster().gpus):
        _grow("CPU", members, minutes)
    return Capacity.of_cluster()


def _grow(resource: str, units: int, minutes: float) -> None:
    def missing() -> bool:
        return bool(ray.cluster_resources().get(resource, 0) < units)

    if not missing() or is_private():
        return
    demands = [ray.util.placement_group([{resource: 1}]) for _ in range(units)]
    start = heard = time.monotonic()
    try:
        while missing() and time.monotonic() < min(heard + _PATIENCE, start + 60 * minutes):
            time.sleep(0.5)
            launching, refused = _answer(resource)
            if launching and heard == start:
                log.warning("Waiting for the autoscaler to add nodes, for %d %s.", units, resource)
            if launching:
                heard = time.monotonic()
            elif refused and time.monotonic() > heard + 2:
                return
    finally:
        for demand in demands:
            ray.util.remove_placement_group(demand)


def _answer(resource: str) -> tuple[bool, bool]:
    """Whether nodes are on their way, and whether a demand for `resource` was refused."""
    reply = GetClusterStatusReply.FromString(
        internal_kv_get_gcs_client().get_cluster_status(timeout_s=10)
    )
    state = reply.autoscaling_state
    launching = bool(state.pending_instances or state.pending_instance_requests)
    with suppress(TypeError, KeyError):  # the first version of the autoscaler reports here
        report = json.loads(_internal_kv_get("__autoscaling_status"))["autoscaler_report"]
        launching |= bool(report["pending_nodes"] or report["pending_launches"])
    gangs = state.infeasible_gang_resource_requests
    return launching, any(
        resource in request.resources_bundle for gang in gangs for request in gang.requests
    )
