"""The run folder: checkpoints, the verdict, the audit and the report."""
