"""raysst and its peers in turn, on one machine, encoder, set of texts and length limit."""
