"""Jobs that add labels or paraphrases to a table."""
