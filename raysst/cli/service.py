"""`python -m raysst serve` in a folder from `export --service`. typer would add 17 MB to it."""

import argparse
from pathlib import Path

from raysst.console import say
from raysst.core.errors import RaysstError
from raysst.predict.export import load_predictor
from raysst.serve.answers import Batcher
from raysst.serve.app import app_for
from raysst.serve.guard import Guard
from raysst.serve.listener import Listener

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m raysst", description="A text classifier's server.")
    parser.add_argument("command", choices=["serve"])
    parser.add_argument("model", type=Path, help="the model's folder")
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs $RAYSST_TOKEN")
    parser.add_argument("--port", type=int, default=8000, choices=range(1 << 16), metavar="PORT")
    parser.add_argument("--fast", action="store_true", help="with early exits, and in fewer bits")
    parser.add_argument("--no-token", action="store_true", help="answer anyone who reaches --host")
    parser.add_argument("--rename", action="append", metavar="OLD=NEW", help="may repeat")
    parser.add_argument("--gpus", type=int, help="0 keeps to the CPU")
    flags = parser.parse_args()
    try:
        guard = Guard.for_host(flags.host, flags.no_token)
        predictor = load_predictor(flags.model).renamed(flags.rename)
        app = app_for(Batcher(predictor.running(flags.fast, flags.gpus)), guard)
        Listener(flags.host, flags.port).run(
            app, lambda url: say(f"Serving {flags.model} at {url}")
        )
    except RaysstError as error:
        parser.exit(2, f"{error}\n")
