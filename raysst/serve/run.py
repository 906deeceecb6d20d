"""Serve a model from this process, or on a cluster if one is named."""

import os
from collections.abc import Callable

from raysst.runs.saved import SavedModel
from raysst.serve.answers import Batcher
from raysst.serve.app import app_for
from raysst.serve.guard import Guard
from raysst.serve.listener import Listener


def serve(
    saved: SavedModel,
    listener: Listener,
    guard: Guard,
    address: str | None,
    ready: Callable[[str], None],
) -> None:
    """Until SIGTERM or SIGINT. `ready` gets the URL."""
    if address or os.environ.get("RAY_ADDRESS"):
        from raysst.serve.cluster import serve_on_ray

        serve_on_ray(saved, listener, guard, address, ready)
    else:
        listener.run(app_for(Batcher(saved), guard), ready)
