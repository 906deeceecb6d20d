"""`fit`, and the jobs built on it: a run, a sweep, a comparison and pretraining."""
