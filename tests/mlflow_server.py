"""A real MLflow server on loopback."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import requests

from raysst.engine.session import environment
from tests.runner import free_port


@contextmanager
def tracking(folder):
    """Gives its client."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    flags = f"--port={port}", "--workers=1", f"--backend-store-uri=sqlite:///{folder}/runs.db"
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with environment(quiet | {"MLFLOW_TRACKING_URI": url}):
        from mlflow import MlflowClient

        server = psutil.Popen(
            [sys.executable, "-m", "mlflow", "server", *flags],
            cwd=folder,
            stderr=subprocess.DEVNULL,
        )
        try:
            while server.poll() is None:
                with suppress(requests.ConnectionError):
                    requests.get(f"{url}/health")
                    break
                time.sleep(0.2)
            yield MlflowClient(url)
        finally:
            for process in (*server.children(recursive=True), server):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            server.wait()


def runs_of(server, condition):
    return server.search_runs([server.get_experiment_by_name("raysst").experiment_id], condition)
