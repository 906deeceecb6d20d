"""The command that serves the labeling page."""

from typing import Annotated, Any

from typer import Argument, Option

from raysst.cli import flags
from raysst.console import say

PORT = 8001


@flags.adding(
    model=flags.Model, seed=flags.Seed, set_=flags.Set, **flags.NOISY_COLUMNS, gpus=flags.Gpus
)
def annotate(
    file: Annotated[str, Argument(help="The texts.")],
    out: Annotated[str, Option(help="The project's folder, new or not.", metavar="DIR")],
    labeled: flags.Labeled = None,
    noisy: flags.Noisy = None,
    find: Annotated[
        str | None, Option(help="Show the likeliest rows of this class first.", metavar="CLASS")
    ] = None,
    host: flags.Host = "127.0.0.1",
    port: flags.Port = PORT,
    no_token: flags.NoToken = False,
    **shared: Any,
) -> None:
    """Label texts in the browser, with a model that learns as you go."""
    given = flags.given(locals(), "file", "host", "port", "no_token")
    serve_project(file, out, given, host, port, no_token)


def serve_project(
    pool: str, out: str, given: dict[str, Any], host: str, port: int, no_token: bool
) -> None:
    """Until SIGTERM or SIGINT."""
    from raysst.core.storage import StoragePath
    from raysst.project.app import Background, app_for
    from raysst.project.opening import open_project
    from raysst.serve.guard import Guard
    from raysst.serve.listener import Listener

    guard = Guard.for_host(host, no_token)
    labeled, noisy, find = (given.pop(key, None) for key in ("labeled", "noisy", "find"))
    with open_project(pool, StoragePath.for_output(out), labeled, noisy, find, given) as project:
        background = Background(project)
        app = app_for(project, background, guard)
        with background.running():
            Listener(host, port).run(app, lambda url: say(f"Serving {out} at {url}"))
        say(f"The labels are saved. Train the full model with:\n{project.command}")
