# The settings of the figures that the docs mark "MiniLM".
model: sentence-transformers/all-MiniLM-L6-v2
labeled_c: 10
format: 1 # as in a stored config, what it does not name behaves as in that format
