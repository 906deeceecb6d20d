"""Measurements of quality, time and memory. docs/benchmarks.md has the commands and results."""
