#!/usr/bin/env python
"""`raysst serve` for `ray job submit`. It takes the same flags."""

from raysst.cli import job

if __name__ == "__main__":
    job("serve")
