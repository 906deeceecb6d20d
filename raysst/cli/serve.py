"""The command that serves a model."""

from importlib.util import find_spec
from pathlib import Path

from raysst.cli import flags
from raysst.console import say
from raysst.core.errors import InputError


def serve(
    run: flags.Run,
    host: flags.Host = "127.0.0.1",
    port: flags.Port = 8000,
    fast: flags.Fast = False,
    no_token: flags.NoToken = False,
    use: flags.Use = None,
    rename: flags.Rename = None,
    address: flags.Cluster = None,
    gpus: flags.Gpus = None,
) -> None:
    """Answer over HTTP, as Hugging Face's text-classification API does."""
    from raysst.predict.export import load_predictor
    from raysst.predict.recipe import MANIFEST
    from raysst.serve.guard import Guard
    from raysst.serve.listener import Listener
    from raysst.serve.run import serve

    guard = Guard.for_host(host, no_token)
    if use is None and Path(run, MANIFEST).exists():
        predictor = load_predictor(Path(run))
    elif find_spec("raysst.runs"):
        from raysst.core.storage import StoragePath
        from raysst.runs.saved import SavedModel

        predictor = SavedModel.open(StoragePath.of(run), use).predictor
    else:
        raise InputError("This service has one model. Run: python -m raysst serve model")
    predictor = predictor.renamed(rename).running(fast, gpus)
    serve(
        predictor, Listener(host, port), guard, address, lambda url: say(f"Serving {run} at {url}")
    )
