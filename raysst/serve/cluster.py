"""The same app on Ray Serve, with replicas that follow the load."""

import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import ray
from ray import serve

from raysst.core.errors import ClusterError, InputError
from raysst.engine.session import session
from raysst.runs.saved import SavedModel
from raysst.serve.app import app_for

if TYPE_CHECKING:
    from raysst.serve.run import Listening

NAME = "raysst"
_SCALING = {
    "min_replicas": 1,
    "max_replicas": 16,
    "target_ongoing_requests": 16,
    "upscale_delay_s": 10,
}
_QUIET = {"enable_access_log": False}


class Classifier:
    def __init__(self, stored: list[Any], token_digest: bytes | None) -> None:
        [self._saved], self._token_digest = ray.get(stored), token_digest

    def __serve_build_asgi_app__(self) -> Any:
        return app_for(self._saved, self._token_digest, serve.get_replica_context().replica_tag)


def serve_on_ray(
    saved: SavedModel, listening: "Listening", address: str | None, ready: Callable[[str], None]
) -> None:
    if not listening.port:
        raise InputError("Ray Serve needs a --port other than 0.")
    with session(address), ExitStack() as stack:
        stopped = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopped.set())
        _start(listening, stack)
        gpus = int(saved.predictor.gpu and ray.cluster_resources().get("GPU", 0) > 0)
        deployment = serve.deployment(
            serve.ingress()(Classifier),
            autoscaling_config=_SCALING,
            max_ongoing_requests=64,
            max_queued_requests=1000,
            health_check_period_s=2,
            graceful_shutdown_timeout_s=60,
            ray_actor_options={"num_cpus": 1, "num_gpus": gpus},
            logging_config=_QUIET,
        )
        stack.callback(serve.delete, NAME)
        try:
            serve.run(deployment.bind([ray.put(saved)], listening.token_digest), name=NAME)
        except RuntimeError as error:
            raise ClusterError(f"Ray Serve cannot start the model: {error}") from error
        ready(listening.url(listening.port))
        stopped.wait()


def _start(listening: "Listening", stack: ExitStack) -> None:
    """A cluster has one Serve, which keeps the host and port that it was started with."""
    running = serve.context._get_global_client(raise_if_no_controller_running=False)
    if running is None:
        stack.callback(serve.shutdown)
        options = {"host": listening.host, "port": listening.port}
        try:
            serve.start(http_options=options, logging_config=_QUIET)
        except ray.exceptions.RayError as error:
            raise ClusterError(f"Ray Serve cannot start. Is --port free? {error}") from error
        return
    host, port = running.http_config.host, running.http_config.port
    if (host, port) != (listening.host, listening.port):
        raise ClusterError(f"Ray Serve already listens on {host}:{port}. Name that host and port.")
    for name, found in running.get_serve_details()["applications"].items():
        if name == NAME or found["route_prefix"] == "/":
            raise ClusterError(f'Ray Serve already runs "{name}" at that address. Stop it first.')
