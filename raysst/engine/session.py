"""Join a Ray cluster, or start a private one that listens on loopback and contacts nothing."""

import logging
import os
import secrets
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import ray
from ray import exceptions
from ray._common.utils import get_default_ray_temp_dir
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from raysst.core.errors import ClusterError, RaysstError, WorkerLostError

_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # where a head says that it sends none
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",  # left to itself, NCCL prefers any other interface
    "NCCL_IB_DISABLE": "1",
    "RAY_worker_niceness": "0",  # at Ray's usual 15, workers starve on a busy laptop
}
_LOSSES = (
    exceptions.RayActorError,
    exceptions.ObjectLostError,
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.OutOfMemoryError,
)
_LONGEST_FOLDER = 30  # bytes. A socket's path may have 103, and Ray adds about 70.


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def loopback() -> Iterator[str]:
    """Keep the Ray started inside on this machine. Yields the HOME to start its daemons with.

    A head asks cloud metadata addresses where it runs unless ~/ray_bootstrap_config.yaml exists.
    """
    clustered = ray_constants.ENABLE_RAY_CLUSTER  # Ray read this one when it was imported
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with tempfile.TemporaryDirectory() as home, environment(_PRIVATE | token):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        ray_constants.ENABLE_RAY_CLUSTER = False
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            yield home
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = clustered
            AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def session(address: str | None = None) -> Iterator[None]:
    """Use the Ray already joined, else `address` or $RAY_ADDRESS, else a private one."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    with ExitStack() as stack:
        if not ray.is_initialized() and address == "local":
            _start_private(stack)
        elif not ray.is_initialized():
            stack.callback(ray.shutdown)
            _join(address)
        with plain_errors():
            yield


def is_private() -> bool:
    """Whether this process started the Ray that it uses, which then cannot grow."""
    return bool(ray._private.worker.global_worker.node.is_head())


def _torch_can_use_gpus() -> bool:
    """Ray also counts those that are out of reach of this build of torch."""
    from raysst.predict.devices import best_device

    return best_device().type != "cpu"


@contextmanager
def _short_temp_dir() -> Iterator[str | None]:
    """Ray's own folder under a name that leaves room for its sockets, or None if it has one."""
    folder = Path(get_default_ray_temp_dir()).absolute()
    if os.name != "posix" or len(bytes(folder)) <= _LONGEST_FOLDER:
        yield None
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        (link := Path(short, "ray")).symlink_to(folder)
        yield str(link)


def _start_private(stack: ExitStack) -> None:
    home, temp_dir = stack.enter_context(loopback()), stack.enter_context(_short_temp_dir())
    stack.callback(ray.shutdown)
    workers = {"env_vars": {"HOME": str(Path.home())}}
    user_packages = {"PYTHONUSERBASE": site.getuserbase()}
    on_demand = {"RAY_prestart_worker_first_driver": "0"}  # those would lack that environment
    with environment({"HOME": home} | user_packages | on_demand):
        ray.init(
            address="local",
            num_gpus=None if _torch_can_use_gpus() else 0,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env=workers,
            _temp_dir=temp_dir,
        )
    if os.name == "posix":
        _end_agents_with_driver(stack)


def _end_agents_with_driver(stack: ExitStack) -> None:
    """After a SIGKILL, Ray's agents would spend a minute reporting it to a head that is gone."""
    [raylet] = ray._private.worker.global_worker.node.all_processes["raylet"]
    agents = [str(child.pid) for child in psutil.Process(raylet.process.pid).children()]
    watcher = subprocess.Popen(
        ["sh", "-c", 'read -r _; kill -9 "$@"', "raysst", *agents],  # `read` ends with the driver
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    stack.callback(stack.enter_context(watcher).kill)


def _join(address: str) -> None:
    if address.startswith(("ray://", "http://", "https://")):
        raise ClusterError(
            f"raysst runs on a node of the cluster, not through {address}. "
            "Use `ray job submit`, or --address auto on a node."
        )
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise ClusterError(
            f"Cannot join Ray at {address}: {str(error).splitlines()[0]}\n"
            "Check --address or RAY_ADDRESS, or leave both out to run on this machine."
        ) from error


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn Ray's many words for "something died" into one, and unwrap raysst's own errors."""
    try:
        yield
    except exceptions.RayError as error:
        cause: BaseException = error
        while isinstance(cause, exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, _LOSSES):
            raise WorkerLostError(str(cause).strip()) from error
        if isinstance(cause, RaysstError):
            raise cause from None
        raise
