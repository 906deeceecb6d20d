"""The algorithms, written against the committee. Nothing here knows Ray."""
