"""`python -m raysst` in a folder from `export --service`, which can only serve."""

from raysst.cli.app import app_of, run
from raysst.cli.serve import serve

if __name__ == "__main__":
    run(app_of("A text classifier as a service.", [serve]))
