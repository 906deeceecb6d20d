"""One classifier: batches, training, inference and export. Nothing here knows Ray."""
