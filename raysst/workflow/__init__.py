"""Whole jobs, from the user's input to written output."""
