"""Labeling by a person: a project on disk, the model that learns from it, and its page."""
