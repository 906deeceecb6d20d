"""The same app on Ray Serve, with replicas that follow the load."""

import math
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import ray
from ray import serve
from ray.serve.config import AutoscalingContext

from raysst.core.errors import ClusterError, InputError
from raysst.core.settings import Settings
from raysst.engine.growth import capacity_for
from raysst.engine.session import session
from raysst.predict.predictor import Predictor
from raysst.serve.answers import Batcher
from raysst.serve.app import app_for
from raysst.serve.guard import Guard
from raysst.serve.listener import GRACE, KEEP_ALIVE, Listener

NAME = "raysst"
_REQUESTS, _ROWS = 16, 256  # under way, that call for one replica
_QUIET = {"enable_access_log": False}


class Classifier:
    def __init__(self, stored: list[Any], guard: Guard) -> None:
        [predictor], self._guard = ray.get(stored), guard
        # An actor sees every GPU of its node, even if it has reserved none.
        predictor = predictor.running(predictor.fast, len(ray.get_gpu_ids()))
        # Serve limits the requests. One that a replica refused would not count as load.
        self._batcher = Batcher(predictor, most_waiting=math.inf)

    def __serve_build_asgi_app__(self) -> Any:
        return app_for(self._batcher, self._guard, serve.get_replica_context().replica_tag)

    async def record_autoscaling_stats(self) -> dict[str, int]:
        return {"rows": self._batcher.waiting}


def replicas_for(load: AutoscalingContext) -> tuple[float, dict[str, Any]]:
    """Serve's own policy counts requests alone, though one may have hundreds of rows."""
    rows = sum((load.aggregated_metrics or {}).get("rows", {}).values())
    return max(load.total_num_requests / _REQUESTS, rows / _ROWS), {}


def serve_on_ray(
    predictor: Predictor,
    listener: Listener,
    guard: Guard,
    address: str | None,
    ready: Callable[[str], None],
) -> None:
    if not listener.port:
        raise InputError("Ray Serve needs a --port other than 0.")
    with session(address), ExitStack() as stack:
        # A cluster with no worker yet shows its GPUs only once it has been asked for one.
        capacity = capacity_for(1, None if predictor.gpu else 0, Settings.wait_minutes)
        stopped = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopped.set())
        _start(listener, stack)
        gpus = int(predictor.gpu and capacity.gpus > 0)
        deployment = serve.deployment(
            serve.ingress()(Classifier),
            autoscaling_config={
                "min_replicas": 1,
                "max_replicas": 16,
                "upscale_delay_s": 10,
                "policy": {"policy_function": replicas_for},
            },
            max_ongoing_requests=64,
            max_queued_requests=1000,
            health_check_period_s=2,
            graceful_shutdown_timeout_s=GRACE,
            ray_actor_options={"num_cpus": 1, "num_gpus": gpus},
            logging_config=_QUIET,
        )
        stack.callback(serve.delete, NAME)
        try:
            serve.run(deployment.bind([ray.put(predictor)], guard), name=NAME)
        except RuntimeError as error:
            raise ClusterError(f"Ray Serve cannot start the model: {error}") from error
        ready(listener.url)
        stopped.wait()


def _start(listener: Listener, stack: ExitStack) -> None:
    """A cluster has one Serve, which keeps the host and port that it was started with."""
    running = serve.context._get_global_client(raise_if_no_controller_running=False)
    if running is None:
        stack.callback(serve.shutdown)
        options = {"host": listener.host, "port": listener.port, "keep_alive_timeout_s": KEEP_ALIVE}
        try:
            serve.start(http_options=options, logging_config=_QUIET)
        except ray.exceptions.RayError as error:
            raise ClusterError(f"Ray Serve cannot start. Is --port free? {error}") from error
        return
    host, port = running.http_config.host, running.http_config.port
    if (host, port) != (listener.host, listener.port):
        raise ClusterError(f"Ray Serve already listens on {host}:{port}. Name that host and port.")
    for name, found in running.get_serve_details()["applications"].items():
        if name == NAME or found["route_prefix"] == "/":
            raise ClusterError(f'Ray Serve already runs "{name}" at that address. Stop it first.')
