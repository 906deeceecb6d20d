"""Files, DataFrames and `datasets` in; a checked task out. Neither torch nor Ray."""
