"""Measurements of quality, time and memory. docs/ has the commands and the results."""
