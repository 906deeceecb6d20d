"""Cut a task's tables from its public source."""
