"""Serve a model from this process, or on a cluster if one is named."""

import os
from collections.abc import Callable

from raysst.core.errors import InputError
from raysst.predict.predictor import Predictor
from raysst.serve.answers import Batcher
from raysst.serve.app import app_for
from raysst.serve.guard import Guard
from raysst.serve.listener import Listener


def serve(
    predictor: Predictor,
    listener: Listener,
    guard: Guard,
    address: str | None,
    ready: Callable[[str], None],
) -> None:
    """Until SIGTERM or SIGINT. `ready` gets the URL."""
    if address or os.environ.get("RAY_ADDRESS"):
        try:
            from raysst.serve.cluster import serve_on_ray
        except ImportError as error:
            raise InputError(
                "Serving on a cluster needs raysst with the extra `serve`. To serve from this "
                "process, leave out --address and RAY_ADDRESS."
            ) from error
        serve_on_ray(predictor, listener, guard, address, ready)
    else:
        listener.run(app_for(Batcher(predictor), guard), ready)
